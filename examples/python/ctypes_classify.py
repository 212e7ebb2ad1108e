"""Classifies handwritten digits through the C API, as a binding in any language would.

    python ctypes_classify.py "$(ohai-config --library)" ../digits/digits.ms ../digits/test.bin

Loaded into Python, the library uses that interpreter and starts no other. A program that is only
for Python is simpler with `ohai.Model`.
"""

import argparse
import ctypes
import os
import sys
from ctypes import POINTER, byref, c_char_p, c_float, c_size_t, c_uint32, c_void_p
from pathlib import Path

PIXELS, FULL_INK, CLASSES = 64, 16, 10
DEVICETYPE_CPU = MODELTYPE_MINDIR = 0
Handle, Enum = c_void_p, c_uint32


class Tensors(ctypes.Structure):
    _fields_ = (("handle_num", c_size_t), ("handle_list", POINTER(Handle)))


# The result's type, then the arguments'.
PROTOTYPES = {
    "OH_AI_ContextCreate": (Handle,),
    "OH_AI_ContextDestroy": (None, POINTER(Handle)),
    "OH_AI_ContextAddDeviceInfo": (None, Handle, Handle),
    "OH_AI_DeviceInfoCreate": (Handle, Enum),
    "OH_AI_ModelCreate": (Handle,),
    "OH_AI_ModelDestroy": (None, POINTER(Handle)),
    "OH_AI_ModelBuildFromFile": (Enum, Handle, c_char_p, Enum, Handle),
    "OH_AI_ModelGetInputs": (Tensors, Handle),
    "OH_AI_ModelPredict": (Enum, Handle, Tensors, POINTER(Tensors), c_void_p, c_void_p),
    "OH_AI_TensorSetUserData": (Enum, Handle, c_void_p, c_size_t),
    "OH_AI_TensorGetData": (POINTER(c_float), Handle),
}


def load(path):
    ndk = ctypes.CDLL(path)
    for name, (result, *arguments) in PROTOTYPES.items():
        function = getattr(ndk, name)
        function.restype, function.argtypes = result, arguments
    return ndk


def check(status):
    if status != 0:
        sys.exit(1)  # The library has said why on stderr.


def main():
    parser = argparse.ArgumentParser(description="Classify handwritten digits through the C API.")
    for name in ("library", "model", "digits"):
        parser.add_argument(name)
    paths = parser.parse_args()
    ndk = load(paths.library)

    context, model = Handle(ndk.OH_AI_ContextCreate()), Handle(ndk.OH_AI_ModelCreate())
    ndk.OH_AI_ContextAddDeviceInfo(context, ndk.OH_AI_DeviceInfoCreate(DEVICETYPE_CPU))
    check(ndk.OH_AI_ModelBuildFromFile(model, os.fsencode(paths.model), MODELTYPE_MINDIR, context))
    ndk.OH_AI_ContextDestroy(byref(context))

    # The input borrows this array, so each run sees what was last written to it.
    image = (c_float * PIXELS)()
    inputs, outputs = ndk.OH_AI_ModelGetInputs(model), Tensors()
    check(ndk.OH_AI_TensorSetUserData(inputs.handle_list[0], image, ctypes.sizeof(image)))

    records = Path(paths.digits).read_bytes()
    starts = range(0, len(records), 1 + PIXELS)
    right = 0
    for start in starts:
        label, *pixels = records[start : start + 1 + PIXELS]
        image[:] = [pixel / FULL_INK for pixel in pixels]
        check(ndk.OH_AI_ModelPredict(model, inputs, byref(outputs), None, None))
        scores = ndk.OH_AI_TensorGetData(outputs.handle_list[0])[:CLASSES]
        right += scores.index(max(scores)) == label
    ndk.OH_AI_ModelDestroy(byref(model))
    print(f"accuracy: {right} of {len(starts)} held-out digits")


if __name__ == "__main__":
    main()
