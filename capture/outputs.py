"""A rung's outputs on one shard, against the reference's stored states."""

from collections.abc import Callable, Sequence

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ..stats.shift import relative_shift
from .devices import upload
from .heads import Head
from .packing import TokenSequence
from .pooling import Captured
from .scoring import ScoredTokens, ScoreSheet, score
from .store import StoreLayout
from .token_choices import TURN_OUTPUTS


class ShardOutputs:
    """Without a `reference_head`, the rung is the reference, and stores the states that the others read."""

    def __init__(
        self,
        layout: StoreLayout,
        shard: int,
        replays: Sequence[TokenSequence],
        states_key: str,
        head: Head,
        reference_head: Head | None,
        get: Callable[[str], bytes],
    ) -> None:
        self._layout = layout
        self._shard = shard
        self._states_key = states_key
        self._head = head
        self._reference_head = reference_head
        self._reference = safetensors.torch.load(get(states_key)) if reference_head else None
        self._tokens = ScoredTokens(replays)
        self._sheet = ScoreSheet(len(self._tokens))
        self._final: list[tuple[np.ndarray, Tensor]] = []  # the reference's own, with their rows
        draws = np.random.PCG64(shard).random_raw(len(self._tokens))  # a stream that no release of NumPy changes
        self._sampled = np.sort(np.argsort(draws)[: layout.token_rows["token_shifts"].counts[shard]])

    @property
    def sampled_tokens(self) -> dict[int, np.ndarray]:
        return self._tokens.positions_of(self._sampled)

    def on_final(self, members: Sequence[int], states: Tensor) -> None:
        rows = self._tokens.rows_of(members)
        if self._reference:
            reference = upload(self._reference["final"][torch.from_numpy(rows)], states.device)
        else:
            reference = states
            self._final.append((rows, states.to("cpu", non_blocking=True)))
        tokens = self._tokens.token_id[rows]
        for block, (scores,) in score(tokens, self._head, [states], self._reference_head or self._head, reference):
            self._sheet.add(rows[block], scores)

    def files(self, captured: Captured, first_turn: int) -> dict[str, bytes]:
        layout = self._layout
        tokens = self._tokens
        scores = self._sheet.values()
        by_replay = [captured.sampled_tokens[i] for i in sorted(captured.sampled_tokens)]
        sampled = np.concatenate([np.empty((0, len(layout.layers), layout.hidden), np.float32), *by_replay])
        before = self._reference["sampled"].float().numpy() if self._reference else sampled
        groups = {
            "token_outputs": scores | tokens.labels(slice(None), first_turn),
            "token_shifts": {"shift": relative_shift(before, sampled)} | tokens.labels(self._sampled, first_turn),
        }
        files = {} if self._reference else {self._states_key: self._states(sampled)}
        for name in TURN_OUTPUTS:
            files |= layout.chunks(name, first_turn, tokens.turn_means(scores[name]))
        for group, arrays in groups.items():
            for name, values in arrays.items():
                files |= layout.chunks(f"{group}/{name}", layout.token_rows[group].first(self._shard), values)
        return files

    def _states(self, sampled: np.ndarray) -> bytes:
        """In the model's own dtype, which holds them exactly."""
        _, some = self._final[0]
        final = torch.empty((len(self._tokens), some.shape[1]), dtype=some.dtype)
        while self._final:
            rows, states = self._final.pop(0)
            final[torch.from_numpy(rows)] = states
        return safetensors.torch.save({"final": final, "sampled": torch.from_numpy(sampled).to(final.dtype)})
