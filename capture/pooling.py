"""Reduces a pack's layer outputs on the device, in float32, so that little has to leave it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .devices import upload
from .packing import Pack, TokenSequence, scored_positions


@dataclass(frozen=True)
class CaptureOptions:
    """What to keep besides each span's mean. Replays are named by their place in the input."""

    single_tokens: Sequence[str] = ()
    directions: np.ndarray | None = None  # (layer, hidden, direction)
    token_projections: Collection[int] = ()
    token_vectors: Collection[int] = ()
    sites: Sequence[str] = ()  # besides the residual stream
    sampled_tokens: Mapping[int, np.ndarray] = field(default_factory=dict)  # the positions whose vectors are kept
    # Is given each pack's replays, and on the device the final states that predict their scored tokens. A replay comes
    # again if its pack is retried.
    on_final: Callable[[Sequence[int], Tensor], None] | None = None
    positions: Mapping[str, Sequence[Sequence[int]]] = field(default_factory=dict)  # see Tokenized.positions

    def positions_of(self, name: str, member: int, replay: TokenSequence) -> Sequence[int]:
        """Of a single token, in each of a replay's spans."""
        return [end - 1 for _, end in replay.spans] if name == "last" else self.positions[name][member]


@dataclass(frozen=True)
class Captured:
    """Float32 arrays (span or token, layer, ...). Spans are in input order; so are a replay's span tokens."""

    by_span: dict[str, np.ndarray] = field(default_factory=dict)  # by their names in a store, such as mlp/pooled
    token_projections: dict[int, np.ndarray] = field(default_factory=dict)
    token_vectors: dict[int, np.ndarray] = field(default_factory=dict)
    sampled_tokens: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def pooled(self) -> np.ndarray:
        return self.by_span["pooled"]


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
        self._directions = directions
        self._members = pack.members
        self._on_final = options.on_final
        self._taken: dict[str, dict[int, Tensor]] = defaultdict(dict)
        paths = dict(zip(pack.members, pack.paths, strict=True))
        spans = {i: [path[start:end] for start, end in replays[i].spans] for i, path in paths.items()}
        every = [rows for member in pack.members for rows in spans[member]]
        self._rows = upload(np.concatenate(every), device)
        self._offsets = upload(np.cumsum([0, *map(len, every[:-1])], dtype=np.int32), device)
        self._single: dict[str, Tensor] = {}  # the row of each span's token
        for name in options.single_tokens:
            rows = [path[at] for i, path in paths.items() for at in options.positions_of(name, i, replays[i])]
            self._single[name] = upload(np.array(rows), device)
        series = {
            name: {i: np.concatenate(spans[i]) for i in paths if i in getattr(options, name)}
            for name in ("token_projections", "token_vectors")
        }
        series["sampled_tokens"] = {i: paths[i][at] for i, at in options.sampled_tokens.items() if i in paths}
        self._series: dict[str, tuple[dict[int, int], Tensor]] = {}  # each replay's token count, and their rows
        for name, chosen in series.items():
            if chosen:
                counts = {member: len(rows) for member, rows in chosen.items()}
                self._series[name] = counts, upload(np.concatenate(list(chosen.values())), device)
        predicting = [path[scored_positions(replays[i]) - 1] for i, path in paths.items() if options.on_final]
        self._predicting = upload(np.concatenate(predicting), device) if predicting else self._rows[:0]

    def rows(self) -> Tensor:
        """The only rows of a layer's output that are read."""
        return torch.cat([self._rows, self._predicting, *self._single.values()]).unique().long()

    def take(self, site: str, slot: int, hidden: Tensor) -> None:
        """Reduce one site's output, (row, hidden), and start copying the results to the host."""
        hidden = hidden.to(self._rows.device).float()
        kept = {"pooled": embedding_bag(self._rows, hidden, self._offsets, mode="mean")}
        kept |= {name: hidden[rows] for name, rows in self._single.items()}
        if site == "residual":
            kept |= {name: hidden[rows] for name, (_, rows) in self._series.items()}
        else:
            kept = {f"{site}/{name}": values for name, values in kept.items()}
        if "token_projections" in kept and self._directions is not None:
            kept["token_projections"] = kept["token_projections"] @ self._directions[slot]
        for name, values in kept.items():
            self._taken[name][slot] = values.to("cpu", non_blocking=True)

    def take_final(self, hidden: Tensor) -> None:
        assert self._on_final is not None
        self._on_final(self._members, hidden.to(self._rows.device)[self._predicting])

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
                continue
            if name not in captured.by_span:
                captured.by_span[name] = np.empty((first_span[-1], *values.shape[1:]), np.float32)
            captured.by_span[name][places] = values
