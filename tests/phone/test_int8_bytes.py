"""Files in full int8 give the very bytes that MindSpore Lite gives."""

import zlib

import numpy as np
import pytest

import ohai
from ohai.format.writer import write_model
from ohai.graph import Graph, Node, Quantization, QuantType, TensorType, Value, dtypes
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion, MulFusion, SubFusion
from ohai.ops.attributes import ActivationType, PadMode
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.pooling import AvgPoolFusion

CHANNELS = 32
SHAPE = 1, 12, 14, CHANNELS


class Network:
    def __init__(self):
        self.random = np.random.RandomState(0)
        self.x = self.tensor("x", 0.05)
        self.sample = self.random.randint(-128, 128, SHAPE).astype(np.int8)
        self.nodes = []

    def tensor(self, name, scale):
        grid = Quantization.per_tensor(scale, self.random.randint(-60, 20))
        return Value(name, TensorType(dtypes.INT8, SHAPE), quantization=grid)

    def add(self, op, *inputs, scale=0.047):
        name = f"n{len(self.nodes)}"
        y = self.tensor(name, scale)
        self.nodes.append(Node(op, inputs, [y], name, QuantType.ALL))
        return y

    def convolve(self, x, size, groups=1, kind=ActivationType.NO_ACTIVATION):
        w = self.random.randint(-127, 128, (CHANNELS, size, size, CHANNELS // groups))
        scales = np.float32(self.random.uniform(0.8, 1.3, CHANNELS) / 73 / np.sqrt(w[0].size))
        grid = Quantization(scales, np.zeros(CHANNELS, np.int32))
        sums = grid._replace(scale=scales * x.quantization.scale, bits=32)
        bias = self.random.randint(-999, 999, CHANNELS).astype(np.int32)
        op = Conv2DFusion(
            kernel_size=(size, size),
            stride=(1, 1),
            dilation=(1, 1),
            pad_mode=PadMode.SAME,
            group=groups,
            in_channel=CHANNELS,
            out_channel=CHANNELS,
            activation_type=kind,
        )
        weights = Value("w", data=w.astype(np.int8), quantization=grid)
        return self.add(op, x, weights, Value("b", data=bias, quantization=sums))

    def content(self):
        return write_model(Graph([self.x], self.nodes[-1].outputs, self.nodes))


def ten_convolutions(net):
    x = net.x
    for size, groups in (3, 1), (1, 1), (3, CHANNELS), (5, 1), (7, CHANNELS):
        x = net.convolve(net.convolve(x, size, groups), 3, kind=ActivationType.RELU6)


def arithmetic(net):
    other = net.convolve(net.x, 1)
    total = net.add(AddFusion(), net.x, other, scale=0.08137)
    net.add(SubFusion(), net.add(MulFusion(), total, other, scale=0.19), net.x, scale=0.2)


def curves(net):
    swished = net.add(Activation(activation_type=ActivationType.HSWISH), net.x, scale=0.04)
    cut = net.add(Activation(activation_type=ActivationType.RELU), net.x, scale=0.031)
    net.add(AddFusion(), swished, cut, scale=0.05)


def average(net):
    net.add(
        AvgPoolFusion(kernel_size=(2, 3), strides=(1, 1), pad_mode=PadMode.SAME),
        net.x,
        scale=0.0713,
    )


# The CRC-32 of what release 2.0.0 gives.
CHECKSUMS = {
    ten_convolutions: 0xBADD3BC3,
    arithmetic: 0x983647F4,
    curves: 0x9B57CE9F,
    average: 0x5DE8108F,
}
each_network = pytest.mark.parametrize("build", CHECKSUMS)


@each_network
def test_a_run_gives_the_recorded_bytes_even_when_it_is_watched(build, tmp_path):
    build(net := Network())
    model = ohai.Model(net.content())
    assert zlib.crc32(model.predict(net.sample)[0]) == CHECKSUMS[build]
    model.attach(ohai.Dump(tmp_path, tensors="outputs"))
    assert zlib.crc32(model.predict(net.sample)[0]) == CHECKSUMS[build]
    assert len(list(tmp_path.rglob("*.bin"))) == len(net.nodes)


@each_network
def test_the_real_runtime_gives_the_same_bytes(real, build):
    build(net := Network())
    assert real.fault(net.content(), [[net.sample]], tolerance=0) is None
