import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = runpy.run_path(str(ROOT / "scripts/operator_table.py"))

# The only forward primitives that may go without an implementation.
COLLECTIVES = {"AllGather", "ReduceScatter"}
SMART_REPLY = {"CustomExtractFeatures", "CustomNormalize", "CustomPredict", "SkipGram"}
HASHING = {"HashtableLookup", "LshProjection"}
AUDIO = {"AudioSpectrogram", "Mfcc", "FftImag", "FftReal", "Rfft"}
OTHERS = {"TensorArray", "TensorArrayRead", "TensorArrayWrite", "Attention", "GenOP"}


def test_the_page_is_current():
    assert (ROOT / "docs/operators.md").read_text() == SCRIPT["page"](), "run `make docs`"


def test_every_other_forward_primitive_is_implemented():
    forward = {name for name in SCRIPT["unsupported"]() if "Grad" not in name}
    assert forward <= COLLECTIVES | SMART_REPLY | HASHING | AUDIO | OTHERS
