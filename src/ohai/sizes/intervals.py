"""The least and the most that an expression can be, which settles most comparisons."""

from __future__ import annotations

import math

Interval = tuple[float, float]

ANY: Interval = (-math.inf, math.inf)


def added(a: Interval, b: Interval) -> Interval:
    return a[0] + b[0], a[1] + b[1]


def multiplied(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def divided(a: Interval, b: Interval) -> Interval:
    if b[0] <= 0 or not _is_finite(a):
        return (0, math.inf) if min(a[0], b[0]) >= 0 else ANY
    corners = [x / y for x in a for y in b]
    return min(corners), max(corners)


def floor_divided(a: Interval, b: Interval) -> Interval:
    """Of whole numbers, where the divisor is not 0."""
    if b[0] < 0:
        return ANY
    divisors = max(b[0], 1), max(b[1], 1)
    corners = [x if math.isinf(x) else x // y for x in a for y in divisors]
    return floored((min(corners), max(corners)))


def floored(a: Interval) -> Interval:
    low, high = (x if math.isinf(x) else math.floor(x) for x in a)
    return low, high


def common(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), min(a[1], b[1])


def hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def _is_finite(a: Interval) -> bool:
    return math.isfinite(a[0]) and math.isfinite(a[1])
