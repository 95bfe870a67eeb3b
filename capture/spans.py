"""Turns characters into tokens. Spans come from the offsets of one tokenization of each text."""

import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from transformers import AutoTokenizer

from .errors import Unusable
from .packing import TokenSequence
from .rendering import common_length
from .templates import Rendered
from .turns import Turn

LEAST_SHARED = 1_000  # characters; fewer are quicker to tokenize again
PIECE = 250_000  # characters; a tokenizer takes about 200 bytes of memory for each
TOKENS_PER_CUT = 16  # more than cutting a text in two can add


class _Encoded(NamedTuple):
    ids: np.ndarray
    offsets: np.ndarray  # (token, 2): ranges of characters, for the last tokens or for all


def load_tokenizer(folder: str | Path) -> Any:
    try:
        # Given tekken.json and mistral-common, it would choose a tokenizer that has no offsets and no chat template.
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, mistral_format=False)
        # Some multimodal models, such as Mistral Small 3.1, give their template only to their processor.
        if tokenizer.chat_template is None and (path := Path(folder, "chat_template.json")).is_file():
            tokenizer.chat_template = json.loads(path.read_bytes())["chat_template"]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise Unusable(f"its tokenizer cannot be loaded: {str(error).strip().splitlines()[0]}") from None
    if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.added_tokens_decoder):
        raise Unusable("it has no tokenizer that gives offsets; add its tokenizer.json")
    return tokenizer


def tokenize(tokenizer: Any, texts: Sequence[Rendered], special: bool) -> list[TokenSequence]:
    """A span is the tokens that overlap its turn's characters; it is empty if none do.

    A chat template writes its own special tokens, so `special` is for plain text only.
    """
    encoded = _encode(tokenizer, [text.text for text in texts], special) if special else _encode_chats(tokenizer, texts)
    return [TokenSequence(each.ids, _spans(each, text.turns)) for text, each in zip(texts, encoded, strict=True)]


def surely_exceeds(tokenizer: Any, text: str, limit: int) -> bool:
    """Whether a long text has more tokens than the limit, found in little memory. A close call gives False."""
    tokens = 0
    for start in range(0, len(text) - PIECE, PIECE):
        (piece,) = _encode(tokenizer, [text[start : start + PIECE]])
        tokens += len(piece.ids) - TOKENS_PER_CUT
        if tokens > limit:
            return True
    return False


def _encode(tokenizer: Any, texts: Sequence[str], special: bool = False) -> list[_Encoded]:
    encodings = tokenizer(texts, add_special_tokens=special, verbose=False).encodings if texts else []
    return [
        _Encoded(
            np.array(each.ids, np.int32),
            np.fromiter(chain.from_iterable(each.offsets), np.int32, 2 * len(each)).reshape(-1, 2),
        )
        for each in encodings
    ]


def _encode_chats(tokenizer: Any, rendered: Sequence[Rendered]) -> list[_Encoded]:
    """A template that rewrites turns gives a text for each, and most of each is the start of the conversation's last.

    A tokenizer splits at special tokens before all else, so only what follows the last shared one is read again.
    """
    texts, shares, base = [each.text for each in rendered], {}, len(rendered) - 1
    for i in reversed(range(len(texts) - 1)):
        shared = common_length(texts[i], texts[base])
        if shared > max(LEAST_SHARED, len(texts[i]) / 2):
            shares[i] = base, min([shared, *(turn.start for turn in rendered[i].turns)])
        else:
            base = i
    done: dict[int, _Encoded] = {}

    def encode_whole(chosen: Sequence[int]) -> None:
        done.update(zip(chosen, _encode(tokenizer, [texts[i] for i in chosen]), strict=True))

    encode_whole([i for i in range(len(texts)) if i not in shares])
    fences = _fences(tokenizer) if shares else []
    places = {base: np.flatnonzero(np.isin(done[base].ids, fences)) for base in {base for base, _ in shares.values()}}
    ends = {base: done[base].offsets[found, 1] for base, found in places.items()}
    cuts = {}  # the base, and the place in it of that special token
    for i, (base, shared) in shares.items():
        if count := ends[base].searchsorted(shared, "right"):
            cuts[i] = done[base], places[base][count - 1]
    tails = _encode(tokenizer, [texts[i][whole.offsets[place, 0] :] for i, (whole, place) in cuts.items()])
    for (i, (whole, place)), tail in zip(cuts.items(), tails, strict=True):
        offsets = tail.offsets + whole.offsets[place, 0]
        if (tail.ids[0], *offsets[0]) == (whole.ids[place], *whole.offsets[place]):
            done[i] = _Encoded(np.concatenate([whole.ids[:place], tail.ids]), offsets)
    encode_whole([i for i in shares if i not in done])
    return [done[i] for i in range(len(texts))]


def _fences(tokenizer: Any) -> list[int]:
    """The special tokens that are matched whatever stands beside them. The model itself can give the unknown token."""
    return [
        number
        for number, token in tokenizer.added_tokens_decoder.items()
        if token.special and number != tokenizer.unk_token_id and not tokenizer.split_special_tokens
        if not (token.normalized or token.lstrip or token.rstrip or token.single_word)
    ]


def _spans(encoded: _Encoded, turns: Sequence[Turn]) -> list[tuple[int, int]]:
    (starts, ends), before = encoded.offsets.T, len(encoded.ids) - len(encoded.offsets)
    # Offsets need not rise, since a token that the tokenizer adds has none. These bounds do, so they can be searched.
    lows = np.maximum.accumulate(ends).searchsorted([turn.start for turn in turns], "right")
    highs = np.minimum.accumulate(starts[::-1])[::-1].searchsorted([turn.end for turn in turns])
    inside = (
        before + low + np.flatnonzero((ends[low:high] > turn.start) & (starts[low:high] < turn.end))
        for turn, low, high in zip(turns, lows, highs, strict=True)
    )
    return [(int(tokens[0]), int(tokens[-1]) + 1) if len(tokens) else (0, 0) for tokens in inside]
