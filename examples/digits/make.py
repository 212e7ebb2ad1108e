"""Makes the files in this folder: the data, and the networks that the examples run and train.

python examples/digits/make.py      # needs scikit-learn, for the data
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from ohai.graph import Graph, Value
from ohai.ops.attributes import ActivationType, PadMode
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.layout import Transpose
from ohai.ops.matmul import MatMulFusion
from ohai.ops.pooling import MaxPoolFusion
from ohai.ops.recurrent import LSTM
from ohai.ops.reshaping import Flatten, Squeeze
from ohai.train import Trainer, make_trainable

FOLDER = Path(__file__).parent
BRIGHTEST = 16
HIDDEN = 32


def network(random: np.random.Generator) -> Graph:
    """Two convolutions, a pool and a dense layer, with He's random weights."""
    graph = Graph(name="digits")

    def parameters(name: str, *shape: int) -> tuple[Value, Value]:
        weight = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        return (
            graph.constant(weight, "float32", f"{name}.weight"),
            graph.constant(np.zeros(shape[0]), "float32", f"{name}.bias"),
        )

    def convolution(name: str, x: Value, channels: int, filters: int) -> Value:
        op = Conv2DFusion(
            kernel_size=(3, 3),
            stride=(1, 1),
            dilation=(1, 1),
            pad_mode=PadMode.SAME,
            group=1,
            in_channel=channels,
            out_channel=filters,
            activation_type=ActivationType.RELU,
        )
        return graph.add(op, x, *parameters(name, filters, 3, 3, channels), name=name)

    x = graph.input("image", (-1, 8, 8, 1))
    x = convolution("conv1", x, 1, 16)
    x = convolution("conv2", x, 16, 16)
    x = graph.add(MaxPoolFusion(kernel_size=(2, 2), strides=(2, 2)), x, name="pool")
    x = graph.add(Flatten(), x, name="flatten")
    x = graph.add(MatMulFusion(transpose_b=True), x, *parameters("dense", 10, 256), name="dense")
    x.name = "scores"
    graph.outputs = [x]
    return graph


def row_reader(random: np.random.Generator) -> Graph:
    """An LSTM that reads an image from top to bottom, and a dense layer on its last output."""
    graph = Graph(name="rows")

    def weight(name: str, *shape: int) -> Value:
        return graph.constant(random.uniform(-1, 1, shape) / np.sqrt(HIDDEN), "float32", name)

    def ints(values: int | list[int]) -> Value:
        return graph.constant(values, "int32")

    rows = graph.add(Transpose(), graph.input("image", (1, 8, 8)), ints([1, 0, 2]), name="rows")
    sizes = {"input": (4 * HIDDEN, 8), "recurrent": (4 * HIDDEN, HIDDEN), "bias": (8 * HIDDEN,)}
    weights = [weight(f"lstm.{role}", 1, *shape) for role, shape in sizes.items()]
    zeros = graph.constant(np.zeros((1, 1, HIDDEN)), "float32", "zeros")
    last = graph.add_node(LSTM(), [rows, *weights, zeros, zeros], 3, "lstm").outputs[1]
    x = graph.add(Squeeze(axis=(0,)), last, name="last")
    dense = weight("dense.weight", HIDDEN, 10), weight("dense.bias", 10)
    graph.outputs = [graph.add(MatMulFusion(), x, *dense, name="scores")]
    return graph


def make_row_reader(images: np.ndarray, labels: np.ndarray) -> None:
    untrained = make_trainable(
        row_reader(np.random.default_rng(0)), batch_size=32, learning_rate=0.01
    )
    trainer = Trainer(untrained)
    trainer.fit(images, labels, epochs=20, seed=0)
    trainer.export(FOLDER / "rows_train.ms", inference_only=False)


def images_and_labels(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return records[:, 1:].reshape(-1, 8, 8, 1) / BRIGHTEST, records[:, 0]


def main() -> None:
    digits = load_digits()
    records = np.column_stack([digits.target, digits.data]).astype(np.uint8)
    held_out = np.arange(len(records)) % 5 == 0
    records[~held_out].tofile(FOLDER / "train.bin")
    records[held_out].tofile(FOLDER / "test.bin")

    untrained = FOLDER / "digits_train.ms"
    make_trainable(network(np.random.default_rng(0)), untrained, batch_size=32, learning_rate=0.005)
    trainer = Trainer(untrained)
    trainer.fit(*images_and_labels(records[~held_out]), epochs=15, seed=0)
    trainer.learning_rate /= 10
    trainer.fit(*images_and_labels(records[~held_out]), epochs=5, seed=1)
    trainer.export(FOLDER / "digits.ms", batch_size=1)

    make_row_reader(*images_and_labels(records[~held_out]))

    images, labels = images_and_labels(records[held_out])
    (scores,) = trainer.evaluate(images)
    print(f"{(scores.argmax(1) == labels).sum()} of {len(labels)} held-out digits are right")


if __name__ == "__main__":
    main()
