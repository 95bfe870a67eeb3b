"""Scores a shard's span tokens at the output, a block of rows at a time, so that few logits exist at once."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from .devices import upload
from .divergence import Scores, compare
from .heads import Head
from .packing import TokenSequence, scored_positions
from .progress import progress
from .store import TOKEN_OUTPUTS

BLOCK_ROWS = {"cuda": 1024, "cpu": 256}


class ScoredTokens:
    """Every span token that has a position before it, in the order of the turns. A row is a place in that order."""

    def __init__(self, replays: Sequence[TokenSequence]) -> None:
        positions = list(map(scored_positions, replays))
        self.first_rows = np.cumsum([0, *map(len, positions)])  # of each replay
        self.position = np.concatenate(positions)
        self.token_id = np.concatenate([replay.tokens[at] for replay, at in zip(replays, positions, strict=True)])
        self.counts = np.array([end - max(start, 1) for replay in replays for start, end in replay.spans])
        self.turn_index = np.repeat(np.arange(len(self.counts)), self.counts)

    def __len__(self) -> int:
        return len(self.position)

    def rows_of(self, members: Sequence[int]) -> np.ndarray:
        return np.concatenate([np.arange(self.first_rows[i], self.first_rows[i + 1]) for i in members])

    def positions_of(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        """By replay, for rows in order."""
        owners = self.first_rows.searchsorted(rows, "right") - 1
        return {int(owner): self.position[rows[owners == owner]] for owner in np.unique(owners)}

    def labels(self, rows: np.ndarray | slice, first_turn: int) -> dict[str, np.ndarray]:
        turns = self.turn_index[rows] + first_turn
        return {"turn_index": turns, "position": self.position[rows], "token_id": self.token_id[rows]}

    def turn_means(self, values: np.ndarray) -> np.ndarray:
        """NaN for a turn whose only token begins its text."""
        with np.errstate(invalid="ignore"):
            return np.bincount(self.turn_index, values, len(self.counts)) / self.counts


class ScoreSheet:
    """One model's scores, which may come in any order, and may be on their way from the device until `values`."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._blocks: list[tuple[np.ndarray, list[Tensor]]] = []

    def add(self, rows: np.ndarray, scores: Scores) -> None:
        self._blocks.append((rows, [values.to("cpu", non_blocking=True) for values in scores]))

    def values(self) -> dict[str, np.ndarray]:
        """Call once the device has finished."""
        found = {name: np.zeros(self._size, TOKEN_OUTPUTS[name]) for name in Scores._fields}
        for rows, block in self._blocks:
            for name, values in zip(Scores._fields, block, strict=True):
                found[name][rows] = values.numpy()
        if not (np.isfinite(found["kl"]).all() and np.isfinite(found["nll"]).all()):
            raise FloatingPointError("a logit is not finite; fp16 can overflow where bf16 and fp32 do not")
        return found


def score(
    tokens: np.ndarray, head: Head, states: Sequence[Tensor], reference_head: Head, reference_states: Tensor
) -> Iterator[tuple[slice, list[Scores]]]:
    """For each block of rows, the scores of each of `states`. The reference's logits are computed once for all."""
    targets = upload(tokens.astype(np.int64), head.device)
    size = BLOCK_ROWS[head.device.type]
    for block in (slice(start, start + size) for start in range(0, len(tokens), size)):
        reference = reference_head(reference_states[block])
        # One at a time, since a head's next logits overwrite its last.
        logits = (reference if own is reference_states else head(own[block]) for own in states)
        yield block, list(compare(reference, logits, targets[block]))
        progress.debug("scoring")
