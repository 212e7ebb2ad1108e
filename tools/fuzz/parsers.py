"""Whatever reads untrusted bytes, each as a function of them, with valid examples to start from.

A function returns, or raises an `ohai.Error`. Anything else is a finding.
"""

from __future__ import annotations

import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ohai.cli.upstream.converter_config import read_config
from ohai.conversion import convert
from ohai.converter.third_party import wrap
from ohai.devices import EXTENSION_NAMES, DeviceOptions
from ohai.devices.backends.simulated_config import parse_config
from ohai.devices.device import Feature
from ohai.devices.extensions import Extensions
from ohai.devices.preprocessing import ImagePreprocessor
from ohai.diagnostics import read_dump_config
from ohai.format.reader import read_model
from ohai.format.weights import entropy, packing
from ohai.format.weights.budget import Budget
from ohai.format.writer import write_model
from ohai.graph import Graph, dtypes
from ohai.runtime.config_file import read_config_file
from ohai.support.ini import parse_ini
from ohai.support.text import decode

# An int8 convolution, and a dense layer with sparse float16 weights.
_TFLITE_SEED = Path(__file__).with_name("seed.tflite")
_WEIGHTS_HEADER = struct.Struct("<BBH")


class Parser(NamedTuple):
    parse: Callable[[bytes], object]
    examples: list[bytes]


def _weights(data: bytes) -> object:
    """The encoding, the width and the count come first."""
    kind, bits, count = _WEIGHTS_HEADER.unpack_from(data.ljust(_WEIGHTS_HEADER.size))
    stream, count, budget = memoryview(data)[_WEIGHTS_HEADER.size :], count or 1, Budget(0)
    match kind % 5:
        case 0:
            return packing.unpack_bits(stream, count, bits % 15 + 1)
        case 1:
            return packing.unpack_indexed(stream, count, bits)
        case 2:
            return packing.unpack_sparse(stream, count, bits, np.array([-3, 1000], np.int32))
        case 3:
            return entropy.decode_huffman(stream, count, budget)
    return entropy.decode_fse(stream, count, dtypes.INT8 if bits % 2 else dtypes.FLOAT32, budget)


def _from_file(read: Callable[[str], object]) -> Callable[[bytes], object]:
    def parse(data: bytes) -> object:
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            return read(file.name)

    return parse


def _third_party(data: bytes) -> object:
    return write_model(wrap(b"blob", parse_ini(decode(data)).get("third_party_model", {})))


def _preprocessing(data: bytes) -> object:
    """A file's defaults, then on the last line a run's settings."""
    defaults, _, settings = decode(data).rpartition("\n")
    preprocess = ImagePreprocessor(defaults or None, [Graph().input("x", (1, 2, 2, 3))])
    return preprocess(settings, [np.zeros((1, 4, 4, 3), np.uint8)])


def _extensions(data: bytes) -> object:
    pairs = list(zip(sorted(EXTENSION_NAMES), data.split(b"|"), strict=False))
    extensions = Extensions(DeviceOptions(extensions=pairs))
    extensions.cache_version()
    return extensions.compile_options(~Feature(0), 1), extensions.allowed_shapes([2])


def _extension_example() -> bytes:
    values = {"InputDims": struct.pack("2i", -1, 3), "DynamicDims": struct.pack("2i", 1, 2)}
    return b"|".join(values.get(name, b"12") for name in sorted(EXTENSION_NAMES))


def _model_example() -> bytes:
    graph = Graph()
    graph.outputs = [graph.input("x", (2,)), graph.constant([1, 2], "int8")]
    return write_model(graph)


def _tflite(data: bytes) -> object:
    """The identifier is put back, or some mutants would go to the reader of ONNX."""
    return convert(data[:4].ljust(4) + b"TFL3" + data[8:], warn=lambda message: None).to_bytes()


PARSERS = {
    "tflite": Parser(_tflite, [_TFLITE_SEED.read_bytes()]),
    "reader": Parser(read_model, [_model_example()]),
    "weights": Parser(
        _weights,
        [
            b"\0\3\4\0\x21\x43",
            b"\1\x08\4\0\2\x80\x81\x50",
            b"\2\x08\4\0\2\0\0\0\2\2\x80\x81\x54",
            b"\3\0\2\0" + b"5 128#0 1#\x20",
            b"\4\0\4\0" + struct.pack("<HHI2I2fQB", 2, 2, 1, 2, 2, 0.5, 1.5, 0xB5 << 56, 16),
        ],
    ),
    "model_config": Parser(
        _from_file(read_config_file),
        [b'[execution_plan]\nconv="data_type:float16;backend:CPU"\n[model_file]\nmindir_path=a\n'],
    ),
    "converter_config": Parser(
        _from_file(read_config),
        [
            b"[common_quant_param]\nquant_type=WEIGHT_QUANT\nbit_num=8\nskip_quant_node=a,b\n",
            b"[common_quant_param]\nquant_type=FULL_QUANT\n[data_preprocess_param]\n"
            b"calibrate_path=x:images\ncalibrate_size=4\ninput_type=IMAGE\nimage_to_format=RGB\n"
            b"normalize_mean=[1,2,3]\nnormalize_std=[1,1,1]\nresize_width=8\nresize_height=8\n"
            b"resize_method=LINEAR\n",
        ],
    ),
    "third_party_config": Parser(
        _third_party,
        [
            b"[third_party_model]\ninput_shapes=1,2;3\ninput_dtypes=float32;int8\n"
            b"input_formats=NCHW;NHWC\noutput_shapes=4\noutput_dtypes=int32\n"
            b"extended_parameters=a:1;b:2\n"
        ],
    ),
    "dump_config": Parser(
        _from_file(read_dump_config),
        [b'{"common_dump_settings":{"dump_mode":1,"path":"a","net_name":"b","kernels":["c"]}}'],
    ),
    "device_config": Parser(
        lambda data: parse_config(decode(data)),
        [b"[device]\nname=NPU_a\noperators=Abs,Softmax\nfeatures=fp16\nfail=run\nfail_after=2\n"],
    ),
    "preprocessing": Parser(
        _preprocessing,
        [
            b'[{"input_para":{"src_h":4,"src_w":4},"dtc_func":{"mean_chn_0":1.5}}]\n'
            b"crop_func:crop_size_h=2,crop_size_w=2;swap_func:rbuv_swap_switch=true"
        ],
    ),
    "extensions": Parser(_extensions, [_extension_example()]),
}
