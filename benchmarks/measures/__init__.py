"""What is measured. A measure is a function of a `Bench` that yields rows of the table."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from benchmarks.measures import (
    applications,
    decoding,
    generation,
    host,
    networks,
    operators,
    workloads,
)
from benchmarks.measures.bench import Bench
from benchmarks.results import Row

# In the table's order.
MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "suite-1": networks.suite_on_one_thread,
    "suite-2": networks.suite_on_two_threads,
    "published-1": applications.on_one_thread,
    "published-2": applications.on_two_threads,
    "published-int8": applications.quantised,
    "published-calibrated": applications.calibrated,
    "new-length": applications.new_length,
    "call": networks.call_overhead,
    "lstm": networks.lstm,
    "odd": networks.odd_sizes,
    "pretrained": workloads.pretrained,
    "int8": networks.full_int8,
    "decoder-int8": decoding.int8_weights,
    "decoder-resize": decoding.resizing,
    "generation": generation.four_bit_weights,
    "operators": operators.custom_operators,
    "gemm": operators.gemm,
    "training": workloads.training,
    "throughput": workloads.two_models,
    "footprint": host.footprint,
    "start": host.start_up,
    "busy-host": host.busy_host,
    "javascript": host.javascript,
    "idle": host.idle_use,
}
