"""Convolutional networks: published ones, and others whose sizes suit no vector or tile."""

from __future__ import annotations

from collections.abc import Sequence

from benchmarks.models.net import Net

IMAGENET = (1, 3, 224, 224)


def _inverted_residuals(
    net: Net, x: str, stages: Sequence[tuple[int, int, int, int, int]], activation: str
) -> str:
    for expansion, out, blocks, first_stride, size in stages:
        for block in range(blocks):
            hidden = net.width[x] * expansion
            y = net.conv(x, hidden, activation=activation) if expansion > 1 else x
            y = net.conv(y, hidden, size, 1 if block else first_stride, activation, depthwise=True)
            y = net.conv(y, out, gain=0.5 if block else 1)
            x = net.op("Add", x, y) if block else y
    return x


def mobilenet_v2(net: Net) -> list[str]:
    x = net.conv(net.input("image", IMAGENET), 32, 3, 2, "relu6")
    stages = [
        (1, 16, 1, 1, 3),
        (6, 24, 2, 2, 3),
        (6, 32, 3, 2, 3),
        (6, 64, 4, 2, 3),
        (6, 96, 3, 1, 3),
        (6, 160, 3, 2, 3),
        (6, 320, 1, 1, 3),
    ]
    x = _inverted_residuals(net, x, stages, "relu6")
    return [net.dense(net.pooled(net.conv(x, 1280, activation="relu6")), 1000)]


def odd_mobilenet(net: Net) -> list[str]:
    x = net.conv(net.input("image", (1, 3, 173, 211)), 21, 3, 2, "swish")
    stages = [(1, 13, 1, 1, 3), (5, 22, 2, 2, 3), (3, 35, 2, 2, 5), (5, 67, 3, 2, 3)]
    x = _inverted_residuals(net, x, [*stages, (3, 101, 2, 2, 7)], "swish")
    return [net.dense(net.pooled(net.conv(x, 517, activation="swish")), 91)]


def mobilenet_v3_192(net: Net) -> list[str]:
    return mobilenet_v3_small(net, side=192)


def mobilenet_v3_small(net: Net, side: int = 224) -> list[str]:
    x = net.conv(net.input("image", (1, 3, side, side)), 16, 3, 2, "hswish")
    for size, hidden, out, squeeze, activation, stride in [
        (3, 16, 16, 8, "relu", 2),
        (3, 72, 24, 0, "relu", 2),
        (3, 88, 24, 0, "relu", 1),
        (5, 96, 40, 24, "hswish", 2),
        *[(5, 240, 40, 64, "hswish", 1)] * 2,
        (5, 120, 48, 32, "hswish", 1),
        (5, 144, 48, 40, "hswish", 1),
        (5, 288, 96, 72, "hswish", 2),
        *[(5, 576, 96, 144, "hswish", 1)] * 2,
    ]:
        y = net.conv(x, hidden, activation=activation) if hidden != net.width[x] else x
        y = net.conv(y, hidden, size, stride, activation, depthwise=True)
        if squeeze:
            gate = net.conv(net.op("GlobalAveragePool", y), squeeze, activation="relu")
            y = net.op("Mul", y, net.conv(gate, hidden, activation="hsigmoid"))
        is_residual = stride == 1 and out == net.width[x]
        y = net.conv(y, out, gain=1 if is_residual or not squeeze else 2)
        x = net.op("Add", x, y) if is_residual else y
    x = net.pooled(net.conv(x, 576, activation="hswish"))
    return [net.dense(net.dense(x, 1024, "hswish"), 1000)]


def _resnet(
    net: Net, shape: Sequence[int], stages: dict[int, int], classes: int, bottleneck: bool = False
) -> list[str]:
    """`stages` gives the number of blocks of each width."""
    x = net.max_pool(net.conv(net.input("image", shape), min(stages), 7, 2, "relu"), 3, pad=1)
    for stage, (width, blocks) in enumerate(stages.items()):
        out = width * 4 if bottleneck else width
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            y = net.conv(x, width, activation="relu") if bottleneck else x
            y = net.conv(y, width, 3, stride, "relu")
            y = net.conv(y, out, 1 if bottleneck else 3, gain=0.4)
            if stride > 1 or net.width[x] != out:
                x = net.conv(x, out, 1, stride)
            x = net.op("Relu", net.op("Add", y, x))
    return [net.dense(net.pooled(x), classes)]


def resnet18(net: Net) -> list[str]:
    return _resnet(net, IMAGENET, {64: 2, 128: 2, 256: 2, 512: 2}, 1000)


def resnet50(net: Net) -> list[str]:
    return _resnet(net, IMAGENET, {64: 3, 128: 4, 256: 6, 512: 3}, 1000, bottleneck=True)


def odd_resnet(net: Net) -> list[str]:
    return _resnet(net, (1, 1, 197, 151), {27: 2, 51: 2, 99: 2, 203: 1}, 37)


def squeezenet1_1(net: Net) -> list[str]:
    x = net.conv(net.input("image", IMAGENET), 64, 3, 2, "relu", padded=False)
    for stage in [(16, 16), (32, 32), (48, 48, 64, 64)]:
        x = net.max_pool(x, 3)
        for squeeze in stage:
            x = net.conv(x, squeeze, activation="relu")
            x = net.concat(*(net.conv(x, squeeze * 4, size, 1, "relu") for size in (1, 3)))
    return [net.pooled(net.conv(x, 1000, activation="relu"))]


def odd_inception(net: Net) -> list[str]:
    x = net.conv(net.input("image", (1, 3, 149, 183)), 29, 5, 2, "relu", padded=False)
    for stage in [(11, 15), (23, 27), (41,)]:
        x = net.max_pool(x, 3)
        for width in stage:
            x = net.concat(
                net.conv(x, 2 * width, activation="relu"),
                net.conv(net.conv(x, 2 * width + 1, activation="relu"), 3 * width, 3, 1, "relu"),
                net.conv(net.conv(x, width // 2, activation="relu"), width, 5, 1, "relu"),
                net.conv(net.max_pool(x, 3, stride=1, pad=1), width, activation="relu"),
            )
    return [net.dense(net.pooled(x), 43)]


def unet_small(net: Net) -> list[str]:
    def double(x: str, out: int) -> str:
        return net.conv(net.conv(x, out, 3, 1, "relu"), out, 3, 1, "relu")

    x, skips = net.input("image", (1, 3, 256, 256)), []
    for width in (16, 32, 64):
        skips.append(double(x, width))
        x = net.max_pool(skips[-1], 2)
    x = double(x, 128)
    for skip in reversed(skips):
        x = double(net.concat(skip, net.upconv(x, net.width[skip])), net.width[skip])
    return [net.op("Sigmoid", net.conv(x, 1))]
