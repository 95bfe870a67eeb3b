"""Where a forward pass is read: each site of each chosen layer, and the final states that go to the head."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from torch import Tensor

from .blocks import site_module
from .layers import decoder_layers, hidden_states, without_head


class Reached(Exception):
    """Ends a forward pass once all that is wanted has been read."""


@contextmanager
def hooked(
    decoder: Any,
    layers: Sequence[int],
    sites: Sequence[str],
    take: Callable[[str, int, Tensor], None],
    take_final: Callable[[Tensor], None] | None = None,
) -> Iterator[None]:
    """For one pass. `take` gets each site, the layer's place in `layers`, and its (row, hidden).

    The pass ends at the deepest of `layers`, or with `take_final` after the decoder's final norm.
    """

    def on_output(site: str, slot: int, _module: object, _inputs: object, output: Any) -> None:
        take(site, slot, hidden_states(output).flatten(0, -2))
        if site == "residual" and layers[slot] == max(layers) and not take_final:
            raise Reached

    def on_final(_module: object, _inputs: object, output: Any) -> None:
        assert take_final is not None
        take_final(output[0].flatten(0, 1))
        raise Reached

    with ExitStack() as stack, suppress(Reached):
        for slot, layer in enumerate(layers):
            for site in ("residual", *sites):
                module = site_module(decoder_layers(decoder)[layer], site)
                stack.enter_context(module.register_forward_hook(partial(on_output, site, slot)))
        if take_final:
            stack.enter_context(without_head(decoder).register_forward_hook(on_final))
        yield
