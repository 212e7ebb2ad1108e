"""Settings for every test."""

import os

# Set before any test imports these libraries: the tests report to nobody.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# A developer's own settings would change what the tests see.
for name in (
    "OHAI_LOG",
    "OHAI_SIM_DEVICE",
    "OHAI_STRICT",
    "OHAI_STRICT_IGNORE",
    "OHAI_PROFILE",
    "OHAI_DUMP",
    "MINDSPORE_DUMP_CONFIG",
):
    os.environ.pop(name, None)
