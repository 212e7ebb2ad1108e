"""Exact arithmetic on sizes, which floats would round."""


def divide_up(a: int, b: int) -> int:
    return -(-a // b)
