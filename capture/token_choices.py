"""What can be stored for a turn beside its span's mean vector. Each gives an array of its own name."""

from collections.abc import Callable

SINGLE_TOKENS: dict[str, Callable[[int, int], int]] = {"last": lambda _start, end: end - 1}
"""The token's position, given the half-open range of its span."""

TURN_OUTPUTS = ("kl", "flip", "nll")
"""With `outputs`, each is a mean over the span's tokens."""
