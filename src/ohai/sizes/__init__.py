"""Sizes that vary, as symbols that stand in for numbers.

Shape and lowering rules are written for `int`, and run unchanged on a `Size`. Arithmetic gives
another symbol. A comparison gives a real answer, and the symbol's `Space` notes what was assumed.
Whatever needs the number itself, as `range` and numpy do, pins the symbol to one value.

So a rule that knows nothing of symbols is never wrong, but what it makes serves fewer shapes. The
functions here are the forms of `min`, `max`, `if`, `range` and `len` that assume nothing.

One thing differs: a symbol hashes by identity, so take `int` of a size that is to be a key.
"""

from ohai.sizes.choices import broadcast_size, exceeds, larger, pick, smaller
from ohai.sizes.ranges import between, count_of, sliced
from ohai.sizes.symbols import Real, Size, Symbol, has_symbols

__all__ = [
    "Real",
    "Size",
    "Symbol",
    "between",
    "broadcast_size",
    "count_of",
    "exceeds",
    "has_symbols",
    "larger",
    "pick",
    "sliced",
    "smaller",
]
