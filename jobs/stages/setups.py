"""Whether the rungs were computed alike, by the facts in their receipts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

CAPTURE_SETUP = ("device", "kernels", "torch", "transformers")  # each can change the rounding
GENERATION_SETUP = ("engine", "version", "device")


def unlike_setups(facts: Sequence[Mapping[str, Any]], keys: Sequence[str], whose: str, work: str) -> Iterator[str]:
    """A note for each key on which the shards differ."""
    for key in keys:
        if len(used := sorted({str(shard.get(key)) for shard in facts})) > 1:
            yield (
                f"{whose} were not all {work} alike ({key}: {'; '.join(used)}). "
                "That alone moves the numbers by about their rounding error, so a small change may not be quantization."
            )
