"""The single tokens whose vectors can be stored beside each span's mean. Each gives an array of its own name."""

from collections.abc import Callable

SINGLE_TOKENS: dict[str, Callable[[int, int], int]] = {"last": lambda _start, end: end - 1}
"""The token's position, given the half-open range of its span."""
