"""The groups of conversations that a probe's folds keep together."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...capture.shards import Tokenized
from ..stages.activations import Run
from ..stages.stored import files_of


def probe_items(run: Run, items: np.ndarray) -> np.ndarray:
    """`items` of the corpora's final turns, where rows that name no item are one if they share their prompt.

    Else a probe could tell a label from having seen the prompt. One prompt for all can give nothing away.
    """
    prompts = pd.Series([prompt for corpus in run.corpora for prompt in _prompts(run, corpus)], dtype=object)
    if len(prompts.dropna().unique()) < 2:
        return items
    merged = pd.Series(items).groupby(prompts).transform("min")
    return merged.where(prompts.notna(), items).to_numpy(object)


def _prompts(run: Run, corpus: str) -> Iterator[bytes | None]:
    """A digest of the tokens before each final reply, or through a final turn that is no reply."""
    replies = run.description.get("spans", "assistant") == "assistant"
    for key in (key for key in files_of(run.folder, f"inputs/corpora/{corpus}") if key.endswith(".json")):
        shard = Tokenized.read(key.removesuffix(".json"), run.folder.read)
        turns = ((replay.tokens, span) for replay in shard.replays for span in replay.spans)
        labels = (shard.labels[name] for name in ("final", "sample", "message_index"))
        for (tokens, (start, end)), final, sample, message in zip(turns, *labels, strict=True):
            if final:
                prompt = tokens[: start if replies and message else end]
                yield None if sample else hashlib.sha256(prompt.tobytes()).digest()
