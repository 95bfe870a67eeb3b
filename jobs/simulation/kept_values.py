"""A cell's stored values, read in blocks of one size however its shards were cut."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...cluster.folder import Folder
from ...cluster.storage import digest
from .result_cache import WITH_VALUES

BLOCK = 2**14

Block = dict[str, np.ndarray]


@dataclass(frozen=True)
class KeptValues:
    folder: Folder
    cell: str
    count: int
    measures: Sequence[str]

    def blocks(self, measures: Sequence[str] | None = None) -> Iterator[Block]:
        """Of all its measures, or at least of these. A missing value is NaN."""
        return iter(self._only_block) if self.count <= BLOCK else self._blocks(measures or self.measures)

    def files(self) -> Iterator[bytes]:
        """Each shard's Parquet file. The last may go beyond `count`."""
        for _, receipt in self.folder.receipts(self.cell + WITH_VALUES, self.count):
            for key, checksum in receipt.files.items():
                data = self.folder.read(key)
                if digest(data) != checksum:
                    raise self.folder.not_finished(f"{key} fails its checksum")
                yield data

    @cached_property
    def _only_block(self) -> list[Block]:
        return list(self._blocks(self.measures))

    def _blocks(self, measures: Sequence[str]) -> Iterator[Block]:
        held = np.empty((len(measures), 0))
        left = self.count
        for part in self._parts(measures):
            held = np.concatenate([held, part], axis=1)
            while left and held.shape[1] >= (size := min(BLOCK, left)):
                yield dict(zip(measures, held[:, :size], strict=True))
                held = held[:, size:]
                left -= size

    def _parts(self, measures: Sequence[str]) -> Iterator[np.ndarray]:
        """As [measure, replication]."""
        import pyarrow as pa  # a finished run's resume reads no values
        import pyarrow.parquet

        for data in self.files():
            for batch in pyarrow.parquet.ParquetFile(pa.BufferReader(data)).iter_batches(BLOCK, use_threads=False):
                part = np.full((len(measures), len(batch)), np.nan)
                present = set(batch.schema.names)
                for row, name in enumerate(measures):
                    if name in present:
                        part[row] = batch[name].to_numpy()
                yield part
