"""Turns characters into tokens. Spans come from the offsets of one tokenization of each text."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoTokenizer

from .errors import Unusable
from .packing import Replay
from .templates import Rendered


def load_tokenizer(folder: str | Path) -> Any:
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, TypeError) as error:
        raise Unusable(f"its tokenizer cannot be loaded: {str(error).strip().splitlines()[0]}") from None
    if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.added_tokens_decoder):
        raise Unusable("it has no tokenizer that gives offsets; add its tokenizer.json")
    return tokenizer


def tokenize(tokenizer: Any, texts: Sequence[Rendered], special: bool) -> list[Replay]:
    """A span is the tokens that overlap its turn's characters; it is empty if none do.

    A chat template writes its own special tokens, so `special` is for plain text only.
    """
    if not texts:
        return []
    batch = tokenizer([text.text for text in texts], add_special_tokens=special, verbose=False)
    replays = []
    for text, encoding in zip(texts, batch.encodings, strict=True):
        offsets = np.fromiter(chain.from_iterable(encoding.offsets), np.int32, 2 * len(encoding)).reshape(-1, 2)
        inside = (np.flatnonzero((offsets[:, 1] > turn.start) & (offsets[:, 0] < turn.end)) for turn in text.turns)
        spans = [(int(tokens[0]), int(tokens[-1]) + 1) if len(tokens) else (0, 0) for tokens in inside]
        replays.append(Replay(np.array(encoding.ids, np.int32), spans))
    return replays
