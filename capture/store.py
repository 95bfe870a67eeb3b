"""One rung's activations on one corpus, as zarr. Every chunk belongs to exactly one shard.

zarr encodes in memory here. The job protocol writes the bytes, and keeps their checksums.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec
from zarr.core.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from .shards import SERIES
from .token_choices import TURN_OUTPUTS

LABELS = {
    "conversation_id": "str",
    "message_index": "int32",
    "item": "str",
    "sample": "str",
    "final": "bool",
    "span_start": "int32",
    "span_end": "int32",
}
_UNWRITTEN = {"float32": np.nan, "int32": -1, "int64": -1, "str": "", "bool": False}
SAMPLED_TOKENS = 1024  # of a corpus, whose vectors are compared with the reference's at each layer
LABEL_CHUNK = 65_536  # rows of a transcript's own field
_TOKEN_LABELS = ("turn_index", "position", "token_id")
TOKEN_OUTPUTS = {"kl": "float32", "nll": "float32", "top_token": "int32", "flip": "bool"}


@dataclass(frozen=True)
class TokenRows:
    """Where each shard's tokens lie in a per-token group. Each starts a chunk, which is as long as a mean shard."""

    counts: Sequence[int]

    @property
    def chunk(self) -> int:
        return max(1, -(-sum(self.counts) // len(self.counts)))

    def first(self, shard: int) -> int:
        chunk = self.chunk
        return chunk * sum(-(-count // chunk) for count in self.counts[:shard])


def output_rows(scored: Sequence[int]) -> dict[str, TokenRows]:
    """For the groups that `outputs` adds, given how many tokens each shard scores."""
    sampled = np.cumsum([0, *scored]) * min(SAMPLED_TOKENS, sum(scored)) // sum(scored)
    return {"token_outputs": TokenRows(scored), "token_shifts": TokenRows(np.diff(sampled).tolist())}


class _Array(NamedTuple):
    dims: tuple[str, ...]
    dtype: str


@dataclass(frozen=True)
class StoreLayout:
    prefix: str
    turns: int
    shard_size: int
    layers: Sequence[int]
    hidden: int
    single_tokens: Sequence[str] = ()
    directions: Sequence[str] = ()
    series_rows: Mapping[str, int] | None = None  # the length of each per-token group
    sites: Sequence[str] = ()
    token_rows: Mapping[str, TokenRows] = field(default_factory=dict)  # empty unless the store has outputs
    labels: Mapping[str, str] = field(default_factory=dict)  # those of the choice of tokens, with their dtypes
    measured: str = "pooled"  # the array that is projected

    def frame(self) -> dict[str, bytes]:
        """The files that no shard writes: metadata, and the layer and direction labels."""
        stored: dict[str, Any] = {}
        zarr.create_group(MemoryStore(stored))
        for name, _ in self._arrays():
            array = self._create(stored, name)
            if (label := name.rpartition("/")[2]) in self._axes:
                array[:] = np.array(self._axes[label])
        return {f"{self.prefix}/{key}": data.to_bytes() for key, data in stored.items()}

    def chunks(self, name: str, first_row: int, values: np.ndarray, directions: Sequence[int] = ()) -> dict[str, bytes]:
        """Encode whole chunks of an array, from `first_row` on; of a projection, those of some directions."""
        if not len(values):
            return {}
        stored: dict[str, Any] = {}
        rows = slice(first_row, first_row + len(values))
        place: Any = (rows, slice(None), np.array(directions)) if directions else rows
        self._create(stored, name).oindex[place] = values
        return {f"{self.prefix}/{key}": data.to_bytes() for key, data in stored.items() if not key.endswith(".json")}

    def pooled_key(self, first_row: int) -> str:
        """Of the chunk of the measured array."""
        return f"{self.prefix}/{self.measured}/c/{first_row // self.shard_size}/0/0"

    def decode_pooled(self, first_row: int, chunk: bytes) -> np.ndarray:
        stored: dict[str, Any] = {}
        array = self._create(stored, self.measured)
        stored[self.pooled_key(first_row).removeprefix(f"{self.prefix}/")] = Buffer.from_bytes(chunk)
        return np.asarray(array[first_row : first_row + self.shard_size])

    @property
    def _axes(self) -> dict[str, Sequence[Any]]:
        return {"layer": self.layers, "direction": self.directions}

    def _arrays(self) -> Iterator[tuple[str, _Array]]:
        vectors, projections = ("layer", "hidden"), ("layer", "direction")
        layer, direction = _Array(("layer",), "int32"), _Array(("direction",), "str")
        yield "layer", layer
        yield from self._label_arrays()
        for group in ("", *(f"{site}/" for site in self.sites)):
            yield from ((group + x, _Array(("turn", *vectors), "float32")) for x in ("pooled", *self.single_tokens))
        if self.token_rows:
            yield from _output_arrays()
        if self.directions:
            yield "direction", direction
            yield "projection", _Array(("turn", *projections), "float32")
        for group, name, dims in (
            ("token_projections", "projection", projections),
            ("token_vectors", "vector", vectors),
        ):
            if (self.series_rows or {}).get(group) and (self.directions or dims is vectors):
                yield f"{group}/{name}", _Array(("token", *dims), "float32")
                yield f"{group}/layer", layer
                yield from [(f"{group}/direction", direction)] if dims is projections else ()
                yield from ((f"{group}/{x}", _Array(("token",), "int32")) for x in _TOKEN_LABELS)

    def _label_arrays(self) -> Iterator[tuple[str, _Array]]:
        return ((name, _Array(("turn",), dtype)) for name, dtype in {**LABELS, **self.labels}.items())

    def _create(self, stored: dict[str, Any], name: str) -> zarr.Array:
        dims, dtype = dict(self._arrays())[name]
        group = name.rpartition("/")[0]
        sizes = {axis: (len(labels), len(labels)) for axis, labels in self._axes.items()} | {
            "turn": (self.turns, min(self.shard_size, self.turns)),
            "token": ((self.series_rows or {}).get(group, 0), SERIES.get(group, 0)),
            "hidden": (self.hidden, self.hidden),
            "direction": (len(self.directions), 1),  # so that a later run can add one
        }
        if rows := self.token_rows.get(group):
            sizes["token"] = (rows.first(len(rows.counts)), rows.chunk)
        return zarr.create_array(
            MemoryStore(stored),
            name=name,
            shape=[sizes[dim][0] for dim in dims],
            chunks=tuple(sizes[dim][1] for dim in dims),
            dtype=dtype,
            fill_value=_UNWRITTEN[dtype],
            compressors=Crc32cCodec(),  # activations hardly compress, and without this a flipped bit reads as data
            dimension_names=dims,
            config={"write_empty_chunks": True},
        )


@dataclass(frozen=True)
class ScanLayout(StoreLayout):
    """A scan's store has each part's outputs and shift for each turn, and no vectors."""

    parts: Sequence[int | str] = ()

    @property
    def _axes(self) -> dict[str, Sequence[Any]]:
        return {"part": self.parts}

    def _arrays(self) -> Iterator[tuple[str, _Array]]:
        yield "part", _Array(("part",), "int32" if isinstance(self.parts[0], int) else "str")
        yield from self._label_arrays()
        yield from ((name, _Array(("turn", "part"), "float32")) for name in (*TURN_OUTPUTS, "shift"))
        yield "reference_nll", _Array(("turn",), "float32")


def label_files(labels: Mapping[str, np.ndarray]) -> dict[str, bytes]:
    """Whole arrays by turn, under the keys that they have within a store."""
    stored: dict[str, Any] = {}
    for name, values in labels.items():
        array = zarr.create_array(
            MemoryStore(stored),
            name=name,
            shape=values.shape,
            chunks=(min(len(values), LABEL_CHUNK),),
            dtype="str" if values.dtype.kind == "T" else values.dtype,
            compressors=Crc32cCodec(),
            dimension_names=("turn",),
            config={"write_empty_chunks": True},
        )
        array[:] = values
    return {key: data.to_bytes() for key, data in stored.items() if "/" in key}


def read_label_files(files: Mapping[str, bytes]) -> dict[str, np.ndarray]:
    store = MemoryStore({key: Buffer.from_bytes(data) for key, data in files.items()})
    names = sorted({key.partition("/")[0] for key in files})
    return {name: np.asarray(zarr.open_array(store, path=name, mode="r")[:]) for name in names}


def _output_arrays() -> Iterator[tuple[str, _Array]]:
    yield from ((name, _Array(("turn",), "float32")) for name in TURN_OUTPUTS)
    yield from ((f"token_outputs/{name}", _Array(("token",), dtype)) for name, dtype in TOKEN_OUTPUTS.items())
    yield "token_shifts/shift", _Array(("token", "layer"), "float32")
    yield "token_shifts/layer", _Array(("layer",), "int32")
    for group in ("token_outputs", "token_shifts"):
        yield from ((f"{group}/{name}", _Array(("token",), "int32")) for name in _TOKEN_LABELS)
