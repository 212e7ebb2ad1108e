"""ohai, through the C API."""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.engines import Loaded, Session, in_layout

if TYPE_CHECKING:
    from benchmarks.engines import Array, Feeds

_CPU = _MINDIR = 0
_DTYPES = {30: "bool", 34: "int32", 43: "float32"}


class Tensors(ctypes.Structure):
    _fields_ = (("count", c_size_t), ("handles", POINTER(c_void_p)))


# The result's type, then the arguments'.
_PROTOTYPES = {
    "OH_AI_ContextCreate": (c_void_p, []),
    "OH_AI_ContextSetThreadNum": (None, [c_void_p, c_int]),
    "OH_AI_ContextAddDeviceInfo": (None, [c_void_p, c_void_p]),
    "OH_AI_DeviceInfoCreate": (c_void_p, [c_int]),
    "OH_AI_ModelCreate": (c_void_p, []),
    "OH_AI_ModelBuildFromFile": (c_int, [c_void_p, c_char_p, c_int, c_void_p]),
    "OH_AI_ModelGetInputs": (Tensors, [c_void_p]),
    "OH_AI_ModelPredict": (c_int, [c_void_p, Tensors, POINTER(Tensors), c_void_p, c_void_p]),
    "OH_AI_TensorGetDataType": (c_int, [c_void_p]),
    "OH_AI_TensorGetShape": (POINTER(c_int64), [c_void_p, POINTER(c_size_t)]),
    "OH_AI_TensorGetDataSize": (c_size_t, [c_void_p]),
    "OH_AI_TensorGetMutableData": (c_void_p, [c_void_p]),
}


def ohai(path: Path) -> Loaded:
    from ohai import __version__
    from ohai.cli.config import LIBRARY

    ndk = ctypes.CDLL(str(LIBRARY))
    for name, prototype in _PROTOTYPES.items():
        function = getattr(ndk, name)
        function.restype, function.argtypes = prototype

    def view(tensor: int) -> Array:
        rank = c_size_t()
        shape = ndk.OH_AI_TensorGetShape(tensor, byref(rank))[: rank.value]
        memory = ctypes.c_char * ndk.OH_AI_TensorGetDataSize(tensor)
        data = memory.from_address(ndk.OH_AI_TensorGetMutableData(tensor))
        return np.frombuffer(data, _DTYPES[ndk.OH_AI_TensorGetDataType(tensor)]).reshape(shape)

    def build(feeds: Feeds, threads: int) -> Session:
        context, model = ndk.OH_AI_ContextCreate(), ndk.OH_AI_ModelCreate()
        ndk.OH_AI_ContextSetThreadNum(context, threads)
        ndk.OH_AI_ContextAddDeviceInfo(context, ndk.OH_AI_DeviceInfoCreate(_CPU))
        if ndk.OH_AI_ModelBuildFromFile(model, os.fsencode(path), _MINDIR, context):
            sys.exit(1)  # The library has said why.
        inputs, outputs = ndk.OH_AI_ModelGetInputs(model), Tensors()
        for tensor, array in zip(map(view, inputs.handles[: inputs.count]), feeds.values()):
            tensor[...] = in_layout(array, tensor.shape)
        predict, result = ndk.OH_AI_ModelPredict, byref(outputs)
        return Session(
            lambda: predict(model, inputs, result, None, None) and sys.exit(1),
            lambda: view(outputs.handles[0]).copy(),
        )

    return Loaded(__version__, build)
