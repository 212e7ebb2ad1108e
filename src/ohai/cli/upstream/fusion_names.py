"""The passes that `fusion_blacklists` may name, and the fusions of ohai's that do their work."""

from __future__ import annotations

from collections.abc import Iterable

from ohai.cli import output
from ohai.passes.for_file import Fusion
from ohai.support.text import quoted

# MindSpore Lite turns a Clip into an activation even when it fuses nothing.
UNOPTIMIZED = Fusion.CLIP

_PASSES = {
    Fusion.CLIP: "clip_convert_activation_pass",
    Fusion.CONVOLUTION_ACTIVATION: "ConvActivationFusion ConvTupleActivationFusion",
    Fusion.MATMUL_ACTIVATION: "MatMulActivationFusion",
    Fusion.ARITHMETIC_ACTIVATION: "AddActivationFusion MulActivationFusion ScaleActivationFusion",
    Fusion.SCALE_AND_SHIFT: "ConvBiasaddFusion ConvBatchNormFusion ConvScaleFusion MatMulAddFusion "
    "MatMulMulFusion FullconnectedAddFusion",
    Fusion.PADDING: "ConvPadFusion",
    Fusion.GATED_ACTIVATION: "OnnxGeLUFusion TfGeLUFusion SigmoidMulFusion HardSwishFusion",
    Fusion.LAYER_NORM: "OnnxLayerNormFusion OnnxLayerNormFusion2 TfNormFusion",
    Fusion.RESHAPES: "ReshapeReshapeFusion SqueezeFusion SqueezeExpandDimsFusion",
}
_FUSIONS = {name.lower(): fusion for fusion, names in _PASSES.items() for name in names.split()}


def without(names: Iterable[str]) -> Fusion:
    fusions = Fusion.ALL
    for name in names:
        if name.lower() in _FUSIONS:
            fusions &= ~_FUSIONS[name.lower()]
        else:
            output.warn(f"ohai has no fusion {quoted(name)} to switch off")
    return fusions
