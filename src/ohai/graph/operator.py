"""The base of every operator: attributes, a shape rule and a numpy reference."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ohai.errors import BadAttribute
from ohai.graph.types import Array, TensorType

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**options):
        return lambda cls: cls


# Dataclasses would do, but making two hundred of them would double the time to start.
@dataclass_transform(kw_only_default=True, eq_default=False)
class Operator:
    """Annotated class attributes are the operator's attributes, given by keyword.

    An operator is immutable once it is in a graph.
    """

    # The name in the `.ms` schema. It defaults to the class's name.
    primitive: ClassVar[str]
    # The numpy kinds that the first input may have: b(ool), i(nt), u(nsigned), f(loat), S(tring).
    # Empty for an operator that checks for itself.
    kinds: ClassVar[str] = "biufS"
    # False if equal inputs may give different results: such a node is never folded.
    pure: ClassVar[bool] = True
    # The positions of the inputs that `reference` overwrites in place. They must be variables.
    writes: ClassVar[tuple[int, ...]] = ()
    # True if the result depends on the inputs' types alone, as Shape's does.
    ignores_values: ClassVar[bool] = False
    # True if the node must run although nothing reads its outputs, as Assert must.
    always_runs: ClassVar[bool] = False
    # False if `infer` must be given numbers, even for sizes that vary: an application wrote it.
    takes_symbols: ClassVar[bool] = True
    # The reference's time can grow as this power of its tensors' size, which folding allows for.
    growth: ClassVar[float] = 1
    # The positions of the inputs that training learns, where they are constants.
    weight_inputs: ClassVar[tuple[int, ...]] = ()
    # True if any input may be a learnt table, such as a position embedding, or else a mere number.
    joins_weights: ClassVar[bool] = False
    # The positions of float inputs whose values decide a shape. Training keeps them constant.
    float_size_inputs: ClassVar[tuple[int, ...]] = ()
    # True if each element of the result follows from the inputs' elements at its place alone, once
    # they are broadcast. Such a node can change places with a transpose.
    is_elementwise: ClassVar[bool] = False
    # True if every element of the results is a copy of one of the first input's.
    only_moves: ClassVar[bool] = False
    # True if the first input and the result are NHWC images, whatever their labels say.
    is_channels_last: ClassVar[bool] = False
    # For each element of the result. An operator that has no such number overrides `flops`.
    flops_per_result: ClassVar[int] = 0

    attribute_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls.primitive = cls.__dict__.get("primitive", cls.__name__)
        inherited = [
            name for base in cls.__bases__ for name in getattr(base, "attribute_names", ())
        ]
        own = [name for name, kind in cls.__annotations__.items() if "ClassVar" not in str(kind)]
        cls.attribute_names = tuple(dict.fromkeys(inherited + own))

    def __init__(self, **attributes: Any) -> None:
        self._assign(attributes)

    def _assign(self, attributes: dict[str, Any]) -> None:
        for name in attributes:
            if name not in self.attribute_names:
                raise BadAttribute(f"{self.primitive} has no attribute {name!r}")
        self.__dict__.update(attributes)

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.attribute_names}

    def replace(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        changed._assign(changes)
        return changed

    def for_outputs(self, count: int) -> Operator:
        """The form of this operator that a node with `count` outputs means."""
        return self

    def infer(self, *inputs: Any, **_: Any) -> TensorType | Sequence[TensorType]:
        """The outputs' types, given one `Operand` per input.

        The signature states how many inputs there may be. This checks everything that can be
        checked without the values, because native kernels trust their arguments. A node may use
        fewer outputs than are returned.
        """
        raise BadAttribute(f"{self.primitive} has no shape rule")

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        """A multiply-add counts as two. Biases and fused activations are left out."""
        return self.flops_per_result * result.size

    def reference(self, *inputs: Any, **_: Any) -> Any:
        """The outputs, given one array per input. `infer` has accepted the inputs."""
        raise BadAttribute(f"{self.primitive} has no implementation")

    def run_into(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """Compute into memory that exists. Override this to save the copy."""
        results = self.reference(*inputs)
        if not isinstance(results, list | tuple):
            results = (results,)
        for output, result in zip(outputs, results, strict=False):
            np.copyto(output, np.reshape(result, output.shape), casting="unsafe")

    def __repr__(self) -> str:
        given = ", ".join(f"{k}={v!r}" for k, v in vars(self).items() if k in self.attribute_names)
        return f"{type(self).__name__}({given})"
