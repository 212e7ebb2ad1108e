"""What marks a training file's loss nodes. It is apart, for the C API to read without numpy."""

DEFAULT_LOSS_NAMES = ("loss_fct", "_loss_fn", "SigmoidCrossEntropy")
