"""Single operators in numpy and PyTorch. The model's name says which.

Both write into memory that they have used before wherever they can, as ohai does.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.engines import Loaded, Session

if TYPE_CHECKING:
    from benchmarks.engines import Array, Feeds


def numpy(path: Path) -> Loaded:
    def scatter_max(out: Array | None, x: Array, indices: Array, updates: Array) -> Array:
        out = np.empty_like(x) if out is None else out
        out[...] = x
        np.maximum.at(out, indices[:, 0], updates)
        return out

    functions = {
        "scatter_max": scatter_max,
        "masked_fill": lambda out, x, mask, value: np.where(mask, value, x),
        "is_inf": lambda out, x: np.isinf(x, out=out),
        "gemm": lambda out, a, b: np.matmul(a, b, out=out),
    }
    return Loaded(np.__version__, lambda feeds, _: _session(functions, path, feeds))


def torch(path: Path) -> Loaded:
    import torch

    def scatter_max(out: Any, x: Any, indices: Any, updates: Any) -> Any:
        return torch.scatter_reduce(x, 0, indices.expand_as(updates), updates, "amax", out=out)

    functions = {
        "scatter_max": scatter_max,
        "masked_fill": lambda out, x, mask, value: torch.where(mask, value, x, out=out),
        "is_inf": lambda out, x: torch.isinf(x),
        "gemm": lambda out, a, b: torch.matmul(a, b, out=out),
    }

    def build(feeds: Feeds, threads: int) -> Session:
        torch.set_num_threads(threads)
        tensors = {name: torch.from_numpy(array) for name, array in feeds.items()}
        if "indices" in tensors:
            indices = tensors["indices"].long()
            tensors["indices"] = indices[:, 0] if feeds["updates"].ndim == 1 else indices
        return _session(functions, path, tensors)

    return Loaded(torch.__version__, build)


def _session(functions: dict[str, Any], path: Path, operands: dict[str, Any]) -> Session:
    function = functions[path.name.split(".")[0]]
    out = function(None, **operands)
    return Session(lambda: function(out, **operands), lambda: np.array(function(out, **operands)))
