"""Times a training step in ohai and in PyTorch, and prints a line of JSON for each case.

    python -m benchmarks.training [lenet] [mobilenet_v2] [lstm] [gru] [--threads 1 2] [--rounds 3]

Both sides get the same layers, weights and batch, cross-entropy, and SGD with momentum. Their
first losses must agree. On images PyTorch runs in both memory formats, and the quicker counts.
"""

from __future__ import annotations

import argparse
import copy
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from benchmarks.timing import take_turns
from ohai.graph import Graph, Value
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.indexing import Gather
from ohai.ops.layout import TO_NCHW, TO_NHWC, Transpose
from ohai.ops.matmul import MatMulFusion
from ohai.ops.normalization import FusedBatchNorm
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion
from ohai.ops.recurrent import GRU, LSTM
from ohai.ops.reshaping import Flatten, Squeeze
from ohai.train import Trainer, make_trainable

MOMENTUM = 0.9
# The later losses check the gradients and the update. Rounding differences grow with each step.
CHECKED_STEPS = 3
TOLERANCE = 2e-3
TURN_SECONDS = 0.1
FEATURES, HIDDEN = 40, 128

Step = Callable[[], float]


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def lenet() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(inplace=True), nn.Linear(120, 84), nn.ReLU(inplace=True)),
        nn.Linear(84, 10),
    )


def mobilenet_v2() -> nn.Module:
    """Without the dropout before the classifier, which would make the losses differ."""

    def unit(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs))

    layers, width = [unit(3, 32, 3, 2), nn.ReLU6(inplace=True)], 32
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for stage, (outputs, blocks, first_stride) in enumerate(stages):
        for stride in [first_stride] + [1] * (blocks - 1):
            inner = 6 * width if stage else width
            block = [unit(width, inner, 1), nn.ReLU6(inplace=True)] if stage else []
            block += [unit(inner, inner, 3, stride, inner), nn.ReLU6(inplace=True)]
            block.append(unit(inner, outputs, 1))
            layers.append((Residual if width == outputs else nn.Sequential)(*block))
            width = outputs
    layers += [unit(width, 1280, 1), nn.ReLU6(inplace=True), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(1280, 1000))


class Recurrent(nn.Module):
    """Two layers over [batch, steps, features], and a dense one on the last step."""

    def __init__(self, kind: type[nn.LSTM | nn.GRU]) -> None:
        super().__init__()
        self.layers = kind(FEATURES, HIDDEN, num_layers=2, batch_first=True)
        self.head = nn.Linear(HIDDEN, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.layers(x)[0][:, -1])


class Case(NamedTuple):
    network: Callable[[], nn.Module]
    shape: tuple[int, ...]  # Images are NHWC.
    classes: int
    rate: float


CASES = {
    "lenet": Case(lenet, (32, 32, 32, 1), 10, rate=1e-2),
    "mobilenet_v2": Case(mobilenet_v2, (8, 224, 224, 3), 1000, rate=1e-4),
    "lstm": Case(lambda: Recurrent(nn.LSTM), (32, 50, FEATURES), 10, rate=0.3),
    "gru": Case(lambda: Recurrent(nn.GRU), (32, 50, FEATURES), 10, rate=0.1),
}


def constant(tensor: torch.Tensor) -> Value:
    array = tensor.detach().numpy()
    return Graph.constant((array.transpose(TO_NHWC) if array.ndim == 4 else array).copy())


def recurrent_layer(graph: Graph, x: Value, parameters: Sequence[torch.Tensor]) -> Value:
    """In ONNX's form, as a converted model has it. It starts from zeros."""
    is_lstm = len(parameters[0]) == 4 * HIDDEN
    order = [0, 3, 1, 2] if is_lstm else [1, 0, 2]
    w, r, *biases = (torch.cat([p.split(HIDDEN)[gate] for gate in order]) for p in parameters)
    weights = [constant(tensor[None]) for tensor in (w, r, torch.cat(biases))]
    batch = graph.inputs[0].type.shape[0] if graph.inputs[0].type else 1
    zeros = constant(torch.zeros(1, batch, HIDDEN))
    if is_lstm:
        y = graph.add(LSTM(), x, *weights, zeros, zeros)
    else:
        y = graph.add(GRU(linear_before_reset=1), x, *weights, zeros)
    return graph.add(Squeeze(axis=(1,)), y)


def translate(graph: Graph, layer: nn.Module, x: Value) -> Value:
    """Add the same layer to an ohai graph, whose images are NHWC."""
    weights = [constant(tensor) for tensor in layer.parameters(recurse=False)]
    match layer:
        case nn.Sequential():
            y = x
            for part in layer:
                y = translate(graph, part, y)
            return graph.add(AddFusion(), x, y) if isinstance(layer, Residual) else y
        case Recurrent():
            y = graph.add(Transpose(), x, graph.constant([1, 0, 2], "int32"))
            for parameters in layer.layers.all_weights:
                y = recurrent_layer(graph, y, parameters)
            last = graph.add(Gather(), y, graph.constant(-1, "int32"), graph.constant(0, "int32"))
            return translate(graph, layer.head, last)
        case nn.Conv2d():
            convolution = Conv2DFusion(
                kernel_size=layer.kernel_size,
                stride=layer.stride,
                pad_list=(layer.padding[0],) * 4,
                group=layer.groups,
            )
            return graph.add(convolution, x, *weights)
        case nn.BatchNorm2d():
            statistics = constant(layer.running_mean), constant(layer.running_var)
            return graph.add(FusedBatchNorm(epsilon=layer.eps), x, *weights, *statistics)
        case nn.Linear():
            return graph.add(MatMulFusion(transpose_b=True), x, *weights)
        case nn.ReLU() | nn.ReLU6():
            kind = ActivationType[type(layer).__name__.upper()]
            return graph.add(Activation(activation_type=kind), x)
        case nn.MaxPool2d():
            size = (layer.kernel_size,) * 2
            return graph.add(MaxPoolFusion(kernel_size=size, strides=size), x)
        case nn.AdaptiveAvgPool2d():
            return graph.add(AvgPoolFusion(global_=True), x)
        case nn.Flatten():
            planar = graph.add(Transpose(), x, graph.constant(TO_NCHW, "int32"))
            return graph.add(Flatten(axis=1), planar)
    raise TypeError(f"no translation for {layer}")


def make_steps(case: Case, threads: int) -> list[Step]:
    """ohai's step, and then PyTorch's in each memory format."""
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    network, random = case.network(), np.random.default_rng(0)
    samples = random.standard_normal(case.shape, np.float32)
    labels = random.integers(case.classes, size=len(samples), dtype=np.int32)

    graph = Graph()
    graph.outputs = [translate(graph, network, graph.input("x", case.shape))]
    model = make_trainable(graph, optimizer="momentum", learning_rate=case.rate, momentum=MOMENTUM)
    trainer = Trainer(model, threads)

    def torch_step(layout: torch.memory_format) -> Step:
        own = copy.deepcopy(network).to(memory_format=layout).train()
        optimizer = torch.optim.SGD(own.parameters(), case.rate, MOMENTUM)
        x = torch.from_numpy(samples)
        x = x.permute(TO_NCHW).clone(memory_format=layout) if x.ndim == 4 else x
        targets = torch.from_numpy(labels).long()

        def step() -> float:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(own(x), targets)
            loss.backward()
            optimizer.step()
            return float(loss.item())

        return step

    layouts = [torch.contiguous_format] + [torch.channels_last] * (samples.ndim == 4)
    return [lambda: trainer.step(samples, labels), *map(torch_step, layouts)]


def check_losses(name: str, steps: Sequence[Step]) -> float:
    """The largest relative difference from PyTorch's default format over the first steps."""
    ours, theirs = (np.array([step() for _ in range(CHECKED_STEPS)]) for step in steps[:2])
    difference = float(np.abs(ours / theirs - 1).max())
    if not difference <= TOLERANCE:
        raise SystemExit(f"{name}: ohai's losses are {ours}, and PyTorch's {theirs}")
    return difference


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(CASES):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")

    for name in arguments.models or CASES:
        for threads in arguments.threads:
            steps = make_steps(CASES[name], threads)
            difference = check_losses(name, steps)
            ours, *others = map(min, take_turns(steps, arguments.rounds, TURN_SECONDS))
            case = {"model": name, "batch": CASES[name].shape[0], "threads": threads}
            times = {"ohai": ours, "torch": min(others), "error": difference}
            print(json.dumps(case | times), flush=True)


if __name__ == "__main__":
    main()
