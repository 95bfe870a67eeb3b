"""Where a forward pass is read: the residual stream after each chosen layer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from torch import Tensor

from .layers import decoder_layers, hidden_states


class Reached(Exception):
    """Ends a forward pass at the deepest layer wanted."""


@contextmanager
def hooked(decoder: Any, layers: Sequence[int], take: Callable[[int, Tensor], None]) -> Iterator[None]:
    """For one pass, which ends at the deepest of `layers`. `take` gets each one's place and its (row, hidden)."""

    def on_output(slot: int, _layer: object, _inputs: object, output: Any) -> None:
        take(slot, hidden_states(output).flatten(0, 1))
        if layers[slot] == max(layers):
            raise Reached

    with ExitStack() as stack, suppress(Reached):
        for slot, layer in enumerate(layers):
            stack.enter_context(decoder_layers(decoder)[layer].register_forward_hook(partial(on_output, slot)))
        yield
