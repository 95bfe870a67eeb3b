"""Keys and values of token sequences, kept so that no prefix is computed twice."""

import inspect
from bisect import bisect
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import Cache, DynamicLayer

from ..layers import text_device
from ..progress import progress

Tokens = tuple[int, ...]
WORTH_SHARING = 16  # fewer tokens cost less than waiting a pass for them


class Past(NamedTuple):
    """The first `length` positions of each layer's keys and then its values, each (position, head, channel)."""

    length: int
    tensors: Sequence[Tensor]


def cache_argument(model: Any) -> str | None:
    """What the model's forward pass calls its cache, which differs between releases of transformers."""
    return next(
        (name for name in ("past_key_values", "cache") if name in inspect.signature(model.forward).parameters), None
    )


def forward(model: Any, cache: Cache, tokens: Tensor, mask: Tensor, positions: Tensor) -> Tensor:
    """Add the tokens to the cache, and give the logits of the last position only."""
    progress.debug("generating")
    given = {"input_ids": tokens, "attention_mask": mask.long(), "position_ids": positions}
    inputs = {name: tensor.to(text_device(model)) for name, tensor in given.items()}
    return model(**inputs, **{str(cache_argument(model)): cache}, use_cache=True, logits_to_keep=1).logits[:, -1]


class Prefixes:
    """For a model whose cache is keys and values only. `pass_tokens` bounds one forward pass."""

    def __init__(self, model: Any, pass_tokens: int) -> None:
        self._model, self.pass_tokens = model, pass_tokens
        self._known: dict[Tokens, Sequence[Tensor]] = {}

    def remember(self, tokens: Tokens, cache: Any, row: int, end: int) -> None:
        """Keep `tokens`, which lie in a row of the cache up to position `end`."""
        whole = (tensor for layer in cache.layers for tensor in (layer.keys, layer.values))
        self._known[tokens] = [tensor[row, :, end - len(tokens) : end].transpose(0, 1).clone() for tensor in whole]

    def forget(self) -> None:
        self._known = {}

    def prefill(self, prompts: Sequence[Tokens], room: int) -> Any:
        """A left-padded cache of the prompts, with `room` for more. Whatever was remembered is used, then dropped."""
        waiting = sorted(set(prompts))
        while waiting:
            now, later = [], []
            for (before, prompt), past in zip(pairwise([(), *waiting]), self._longest(waiting), strict=True):
                if _shared(before, prompt) >= past.length + WORTH_SHARING:
                    later.append(prompt)  # its neighbour is about to compute much of it
                elif past.length < len(prompt):
                    now.append((prompt, past))
            now.sort(key=lambda pair: pair[1].length - len(pair[0]))
            while now:
                most = len(now[0][0]) - now[0][1].length
                alike = sum(len(prompt) - past.length >= 0.8 * most - 2 for prompt, past in now)  # so little is padding
                count = min(alike, max(1, self.pass_tokens // most))
                self._extend(now[:count])
                del now[:count]
            waiting = later
        pasts = self._longest(prompts)
        self.forget()
        return _stack(pasts, room)

    def _longest(self, prompts: Iterable[Tokens]) -> list[Past]:
        known, pasts = sorted(self._known), []
        for prompt in prompts:
            place = bisect(known, prompt)  # in sorted order, a neighbour shares the most
            near = [Past(_shared(other, prompt), self._known[other]) for other in known[max(0, place - 1) : place + 1]]
            pasts.append(max(near, key=lambda past: past.length, default=Past(0, [])))
        return pasts

    def _extend(self, rows: Sequence[tuple[Tokens, Past]]) -> None:
        # Known tokens are padded on the left and new ones on the right. A gap would shift a sliding window.
        fresh = [torch.tensor(prompt[past.length :]) for prompt, past in rows]
        tokens, known = pad_sequence(fresh, batch_first=True), torch.tensor([[past.length] for _, past in rows])
        start, width = int(known.max()), tokens.shape[1]
        cache = _stack([past for _, past in rows], width)
        positions = (known + torch.arange(width)).clamp_(max=max(len(prompt) for prompt, _ in rows) - 1)
        forward(self._model, cache, tokens, torch.arange(start + width) >= start - known, positions)
        for row, (prompt, past) in enumerate(rows):
            self.remember(prompt, cache, row, start + len(prompt) - past.length)


def _shared(a: Tokens, b: Tokens) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _stack(pasts: Sequence[Past], room: int) -> Cache:
    longest = max(pasts, key=lambda past: past.length)
    layer: Any = partial(_RoomyLayer, longest.length + room)
    cache = Cache(layer_class_to_replicate=layer)

    def padded(slot: int) -> Tensor:
        rows = [(past.tensors or longest.tensors)[slot][: past.length] for past in pasts]
        return pad_sequence(rows, batch_first=True, padding_side="left").transpose(1, 2)

    for number in range(len(longest.tensors) // 2 if longest.length else 0):
        cache.update(padded(2 * number), padded(2 * number + 1), number)
    return cache


class _RoomyLayer(DynamicLayer):
    """Grows within room that it takes at the start, where transformers' own copies itself whole at every token."""

    def __init__(self, room: int) -> None:
        super().__init__()
        self._room, self._used = room, 0
        self._stores: list[Tensor] = []

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        new = (key_states, value_states)
        if not self.is_initialized:
            self.lazy_initialization(*new)
            self._stores = [states.new_empty(*states.shape[:2], self._room, states.shape[3]) for states in new]
        start, self._used = self._used, self._used + key_states.shape[2]
        for store, states in zip(self._stores, new, strict=True):
            store[:, :, start : self._used] = states
        return self._show()

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self._stores = [store.index_select(0, beam_idx.to(store.device)) for store in self._stores]
        self._show()

    def _show(self) -> tuple[Tensor, Tensor]:
        self.keys, self.values = (store[:, :, : self._used] for store in self._stores)
        return self.keys, self.values
