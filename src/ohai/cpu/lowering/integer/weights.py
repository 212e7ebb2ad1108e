"""A layer's int8 weights, and the tables that kernels want of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

import numpy as np

from ohai import limits
from ohai.cpu.machine import Machine
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.views import View
from ohai.graph import Array, DType, Quantization, Shape, TensorType, dtypes
from ohai.ops.integer import IntegerLayer, QuantizedLayer
from ohai.ops.matmul import MatMulFusion
from ohai.support.integers import divide_up

_T = TypeVar("_T")


class Weights:
    """The node's input `index` as [group, column, depth]. The next input is the bias."""

    def __init__(
        self,
        b: FragmentBuilder,
        index: int,
        core: IntegerLayer,
        grid: Quantization,
        groups: int = 1,
    ) -> None:
        self._builder, self._source = b, b.input(index, dtypes.INT8)
        if not b.is_constant(self._source):
            raise NotNative
        data = b.operands[index].values()
        data = data.T if isinstance(core, MatMulFusion) and not core.transpose_b else data
        self._matrices = data.reshape(groups, len(data) // groups, -1)
        self._zero_points = np.broadcast_to(grid.zero_point, len(data)).reshape(groups, -1, 1)
        self._form = self._matrices.shape, self._matrices.strides, grid.zero_point.tobytes()
        self.groups, self.columns, self.depth = self._matrices.shape
        self.bias = b.operands[index + 1].values()
        self.panel_columns = 2 * b.lanes
        self.panels = divide_up(self.columns, self.panel_columns)

    def centred(self, depth_multiple: int = 1) -> Array:
        """Less their zero points, as int16, and padded with zeros to whole panels."""
        depth = divide_up(self.depth, depth_multiple) * depth_multiple
        shape = self.groups, self.panels * self.panel_columns, depth
        limits.tensor_bytes.check(2 * math.prod(shape), "the byte size of the padded weights")
        # In the source's order, because a transposition is the slowest pass of all.
        out = np.zeros_like(self._matrices, np.int16, shape=shape)
        inner = out[:, : self.columns, : self.depth]
        np.subtract(self._matrices, self._zero_points.astype(np.int16), out=inner)
        return out

    def totals(self) -> Array:
        """The sum of each column's centred weights."""
        sums = self._matrices.sum(-1, np.int32) - self._zero_points[..., 0] * self.depth
        return np.asarray(sums, np.int64).ravel()

    def remember(self, tag: Hashable, make: Callable[[], _T]) -> _T:
        return self._builder.remember([self._source], (tag, self._form), make)

    def table(
        self, tag: Hashable, shape: Shape, dtype: DType, fill: Callable[[Array], None]
    ) -> View:
        """What `fill` writes, once.

        Layers with tied weights share equal tags, so a tag holds whatever else `fill` reads.
        """

        def on_machine(machine: Machine, out: Array) -> None:
            fill(out)

        result = TensorType(dtype, shape)
        return self._builder.packed([self._source], (tag, self._form), result, on_machine)

    def per_column(self, tag: Hashable, values: Callable[[], Array], dtype: DType) -> View:
        """`values()`, which broadcast to all the columns, as [group, padded column]."""
        groups, columns = self.groups, self.columns

        def fill(out: Array) -> None:
            out[:, columns:] = 0
            out[:, :columns] = np.broadcast_to(values(), groups * columns).reshape(groups, columns)

        return self.table(tag, (groups, self.panels * self.panel_columns), dtype, fill)


class Rescales(NamedTuple):
    """The arguments with which a kernel turns sums into bytes."""

    start: View
    multiplier: View
    exponent: View
    target: tuple[int, int, int]

    @staticmethod
    def of(
        op: QuantizedLayer, weights: Weights, surplus: Callable[[], Array | int] = lambda: 0
    ) -> Rescales:
        """`surplus` gives what the kernel itself adds to each column's sums."""

        def starts() -> Array:
            return np.asarray(weights.bias - op.grids[0].zero_point * weights.totals() - surplus())

        return Rescales(
            weights.per_column((op, "start"), starts, dtypes.INT32),
            weights.per_column((op, "multiplier"), lambda: op.factors.multiplier, dtypes.INT32),
            weights.per_column((op, "exponent"), lambda: op.factors.exponent, dtypes.INT32),
            (op.target.zero_point.item(), *op.bounds),
        )


def padding_pixel(b: FragmentBuilder, op: QuantizedLayer, channels: int) -> View:
    return b.table(np.full(channels, op.grids[0].zero_point.item()), dtypes.INT8)
