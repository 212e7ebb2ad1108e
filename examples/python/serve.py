"""Classifies digits through two chained models, of which the second is a custom operator."""

import time
from pathlib import Path

import numpy as np

import ohai
from ohai.graph import Graph
from ohai.serving import QueueFull

DIGITS = Path(__file__).parents[1] / "digits"
BATCH = 8


@ohai.register_operator
class BestClass(ohai.CustomOperator):
    """Runs the `Custom` nodes whose type is "BestClass"."""

    def infer(self, scores):
        return ohai.TensorType(np.dtype(np.int32), scores.shape[:-1])

    def reference(self, scores):
        return scores.argmax(-1)


def chooser():
    graph = Graph()
    graph.outputs = [graph.add(BestClass(), graph.input("scores", (-1, 10)))]
    return graph


def submit_patiently(manager, model_id, images):
    """A camera would drop the frame instead."""
    while True:
        try:
            return manager.submit(model_id, images)
        except QueueFull:
            time.sleep(0.001)


def main():
    records = np.fromfile(DIGITS / "test.bin", np.uint8).reshape(-1, 65)
    labels, images = records[:, 0], records[:, 1:].reshape(-1, 8, 8, 1) / 16

    with ohai.ModelManager() as manager:
        network = manager.load(DIGITS / "digits.ms", batch_sizes=(1, BATCH))
        choice = manager.load(chooser(), batch_sizes=(1, BATCH), priority=1)
        manager.connect(network, choice)
        profile = manager.model(network).attach(ohai.Profile())
        manager.start(choice)
        manager.start(network)

        batches = np.split(images, len(images) // BATCH)
        futures = [submit_patiently(manager, network, batch) for batch in batches]
        guesses = np.concatenate([future.result()[0] for future in futures])
        print(f"accuracy: {(guesses == labels).sum()} of {len(labels)} held-out digits")
        print(f"memory: {manager.memory().total} bytes")
    print(profile.table())


if __name__ == "__main__":
    main()
