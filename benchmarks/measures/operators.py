"""Single operators, against the faster of numpy and PyTorch."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.contest import Result
from benchmarks.measures.bench import Bench, speed_up
from benchmarks.models.operators import GEMM_COLUMNS, GEMM_DEPTH, GEMM_ROWS
from benchmarks.results import Row, duration

_CUSTOM = {
    "scatter_max.rows": "Scatter-max of rows",
    "scatter_max.scalars": "Scatter-max of scalars",
    "masked_fill.random": "Masked-fill, random mask",
    "masked_fill.causal": "Masked-fill, causal mask",
    "is_inf": "Is-inf",
}


def _hold(bench: Bench, name: str) -> dict[str, Result]:
    model = bench.store.operator(name)
    entrants = {library: bench.peer(library, model) for library in ("numpy", "torch")}
    return bench.hold(name, entrants | {"ohai": bench.ohai(model)})


def custom_operators(bench: Bench) -> Iterator[Row]:
    for name, label in _CUSTOM.items():
        results = _hold(bench, name)
        detail = duration(results["ohai"].least_seconds)
        yield Row(f"{label}, against numpy and PyTorch", speed_up(results), detail)


def gemm(bench: Bench) -> Iterator[Row]:
    results = _hold(bench, "gemm")
    rate = 2 * GEMM_ROWS * GEMM_DEPTH * GEMM_COLUMNS / results["ohai"].least_seconds
    measure = f"GEMM of {GEMM_ROWS}x{GEMM_DEPTH}x{GEMM_COLUMNS}, against numpy and PyTorch"
    yield Row(measure, speed_up(results), f"{rate / 1e9:.0f} GFLOP/s")
