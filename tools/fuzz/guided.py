"""Coverage-guided fuzzing of one parser. It needs `pip install atheris`.

python -m tools.fuzz.guided PARSER CORPUS_FOLDER [libFuzzer's options, such as -runs=100000]
"""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path

import atheris

# Instrumenting takes time, and these parse nothing.
_SKIPPED = "analysis converter.algebra converter.rules cpu ops passes train"

with atheris.instrument_imports(["ohai"], [f"ohai.{name}" for name in _SKIPPED.split()]):
    import ohai
    from tools.fuzz.parsers import PARSERS


def main(program: str, name: str = "", folder: str = "", *options: str) -> None:
    if name not in PARSERS or not folder:
        sys.exit(f"{__doc__}\nThe parsers: {', '.join(PARSERS)}")
    parse, examples = PARSERS[name]
    corpus = Path(folder)
    corpus.mkdir(parents=True, exist_ok=True)
    for index, example in enumerate(examples):
        (corpus / f"example{index}").write_bytes(example)

    def try_input(data: bytes) -> None:
        with contextlib.suppress(ohai.Error):
            parse(data)

    atheris.Setup([program, folder, f"-artifact_prefix={corpus}-", *options], try_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv)
