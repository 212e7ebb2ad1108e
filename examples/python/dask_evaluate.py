"""Evaluates a model on a data set with Dask: on a local cluster, or on the one at --address.

Each worker needs ohai, but not the model's file: a pickled `ohai.Model` carries its weights.
"""

import argparse
import contextlib
from pathlib import Path

import numpy as np
from dask.distributed import Client, LocalCluster

import ohai

DIGITS = Path(__file__).parents[1] / "digits"
CHUNK = 60


def count_right(records, model):
    (scores,) = model.predict(records[:, 1:].reshape(-1, 8, 8, 1) / 16)
    return int((scores.argmax(-1) == records[:, 0]).sum())


def local_cluster(workers):
    """It listens on the loopback interface only."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", help="a running scheduler, as tcp://HOST:PORT")
    parser.add_argument("--workers", type=int, default=2, help="of the local cluster")
    options = parser.parse_args()

    model = ohai.Model(DIGITS / "digits.ms", threads=1)
    records = np.fromfile(DIGITS / "test.bin", np.uint8).reshape(-1, 65)
    chunks = [records[start : start + CHUNK] for start in range(0, len(records), CHUNK)]

    with contextlib.ExitStack() as stack:
        cluster = options.address or stack.enter_context(local_cluster(options.workers))
        client = stack.enter_context(Client(cluster))
        # Sent to each worker once, and not with every task.
        shared = client.scatter(model, broadcast=True, hash=False)
        right = sum(client.gather(client.map(count_right, chunks, model=shared)))
    print(f"accuracy: {right} of {len(records)} held-out digits")


if __name__ == "__main__":
    main()
