"""Reduces a pack's layer outputs on the device, in float32, so that little has to leave it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .devices import upload
from .packing import Pack, TokenSequence
from .token_choices import SINGLE_TOKENS


@dataclass(frozen=True)
class CaptureOptions:
    """What to keep besides each span's mean. Replays are named by their place in the input."""

    single_tokens: Sequence[str] = ()
    directions: np.ndarray | None = None  # (layer, hidden, direction)
    token_projections: Collection[int] = ()
    token_vectors: Collection[int] = ()


@dataclass(frozen=True)
class Captured:
    """Float32 arrays (span or token, layer, ...). Spans are in input order; so are a replay's span tokens."""

    pooled: np.ndarray
    single_tokens: dict[str, np.ndarray]
    token_projections: dict[int, np.ndarray] = field(default_factory=dict)
    token_vectors: dict[int, np.ndarray] = field(default_factory=dict)


class Pooler:
    """What is kept of one pack."""

    def __init__(
        self,
        pack: Pack,
        replays: Sequence[TokenSequence],
        options: CaptureOptions,
        directions: Tensor | None,
        device: torch.device,
    ) -> None:
        self._directions, self._members = directions, pack.members
        self._taken: dict[str, dict[int, Tensor]] = defaultdict(dict)
        spans = {
            member: [path[start:end] for start, end in replays[member].spans]
            for member, path in zip(pack.members, pack.paths, strict=True)
        }
        every = [rows for member in pack.members for rows in spans[member]]
        self._rows = upload(np.concatenate(every), device)
        self._offsets = upload(np.cumsum([0, *map(len, every[:-1])], dtype=np.int32), device)
        self._single: dict[str, Tensor] = {}  # the row of each span's token
        for name in options.single_tokens:
            paths = zip(pack.members, pack.paths, strict=True)
            rows = [path[SINGLE_TOKENS[name](*span)] for member, path in paths for span in replays[member].spans]
            self._single[name] = upload(np.array(rows), device)
        self._series: dict[str, tuple[dict[int, int], Tensor]] = {}  # each replay's token count, and their rows
        for name in ("token_projections", "token_vectors"):
            if chosen := {i: np.concatenate(spans[i]) for i in pack.members if i in getattr(options, name)}:
                counts = {member: len(rows) for member, rows in chosen.items()}
                self._series[name] = counts, upload(np.concatenate(list(chosen.values())), device)

    def rows(self) -> Tensor:
        """The only rows of a layer's output that `take` reads."""
        return torch.cat([self._rows, *self._single.values()]).unique().long()

    def take(self, slot: int, hidden: Tensor) -> None:
        """Reduce one layer's output, (row, hidden), and start copying the results to the host."""
        hidden = hidden.float()
        kept = {"pooled": embedding_bag(self._rows, hidden, self._offsets, mode="mean")}
        kept |= {name: hidden[rows] for name, rows in self._single.items()}
        kept |= {name: hidden[rows] for name, (_, rows) in self._series.items()}
        if "token_projections" in kept and self._directions is not None:
            kept["token_projections"] = kept["token_projections"] @ self._directions[slot]
        for name, values in kept.items():
            self._taken[name][slot] = values.to("cpu", non_blocking=True)

    def copy_into(self, captured: Captured, first_span: np.ndarray) -> None:
        """Call once the device has finished."""
        places = np.concatenate([np.arange(first_span[i], first_span[i + 1]) for i in self._members])
        for name, by_slot in self._taken.items():
            values = np.stack([by_slot[slot].numpy() for slot in sorted(by_slot)], 1)
            if not np.isfinite(values).all():
                raise FloatingPointError("an activation is not finite; fp16 can overflow where bf16 and fp32 do not")
            if name in self._series:
                counts = self._series[name][0]
                pieces = np.split(values, np.cumsum(list(counts.values()))[:-1])
                getattr(captured, name).update(zip(counts, pieces, strict=True))
            else:
                captured.single_tokens.get(name, captured.pooled)[places] = values
