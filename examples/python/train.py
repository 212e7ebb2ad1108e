"""Adapts the trained digits network to a new task: the same digits, with black and white swapped.

python examples/python/train.py inverted.ms
"""

import sys
from pathlib import Path

import numpy as np

import ohai
from ohai.train import Trainer, make_trainable

DIGITS = Path(__file__).parent.parent / "digits"


def inverted_digits(name: str) -> tuple[np.ndarray, np.ndarray]:
    records = np.fromfile(DIGITS / name, np.uint8).reshape(-1, 65)
    return 1 - records[:, 1:].reshape(-1, 8, 8, 1) / 16, records[:, 0]


def accuracy(path: Path) -> float:
    images, labels = inverted_digits("test.bin")
    (scores,) = ohai.Model(path).predict(images)
    return float((scores.argmax(1) == labels).mean())


def main(destination: Path) -> None:
    print(f"before: {accuracy(DIGITS / 'digits.ms'):.1%}")
    trainer = Trainer(make_trainable(DIGITS / "digits.ms", batch_size=32, learning_rate=0.005))
    trainer.fit(*inverted_digits("train.bin"), epochs=8, seed=0)
    trainer.export(destination, batch_size=1)
    print(f"after: {accuracy(destination):.1%}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} OUTPUT.ms")
    main(Path(sys.argv[1]))
