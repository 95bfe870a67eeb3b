"""A column of thumbs, in the spellings that products log them in."""

import numpy as np

from ....cluster.messages import counted
from ...inputs.tables.columns import Table

UP, DOWN, MINUS_ONE, ZERO, NEUTRAL = range(5)
_PAIRS = [
    ("up", "down"),
    ("like", "dislike"),
    ("true", "false"),
    ("yes", "no"),
    ("thumbs_up", "thumbs_down"),
    ("thumbsup", "thumbsdown"),
    ("thumb_up", "thumb_down"),
    ("liked", "disliked"),
    ("upvote", "downvote"),
    ("good", "bad"),
    ("positive", "negative"),
    ("t", "f"),
    ("y", "n"),
    (":+1:", ":-1:"),
    (":thumbsup:", ":thumbsdown:"),
]
_EMOJI_ENDINGS = ["", "\N{VARIATION SELECTOR-16}", *map(chr, range(0x1F3FB, 0x1F400))]  # the last are skin tones
_PAIRS += [("👍" + ending, "👎" + ending) for ending in _EMOJI_ENDINGS]
_MEANINGS = {word: meaning for pair in _PAIRS for word, meaning in zip(pair, (UP, DOWN), strict=True)}
_MEANINGS |= {"1": UP, "0": ZERO, "-1": MINUS_ONE, "\N{MINUS SIGN}1": MINUS_ONE, "neutral": NEUTRAL}


def read_thumbs(table: Table) -> tuple[np.ndarray, list[str]]:
    """1 for up, 0 for down and NaN for an answer that got neither, with a note if 0 was read as neither."""
    given = table.choices("thumb", _MEANINGS, blank=True)
    up = np.select([given == UP, np.isin(given, [DOWN, MINUS_ONE, ZERO])], [1.0, 0.0], np.nan)
    if table.has("thumbs_down"):
        down = table.flags("thumbs_down", blank=True) == 1
        table.refuse(down & (up == 1), lambda _: "the answer has both a thumbs up and a thumbs down; keep one")
        return np.select([up == 1, down], [1.0, 0.0], np.nan), []
    zero = given == ZERO
    if zero.any() and (given == MINUS_ONE).any():
        note = f"The thumbs hold both −1 and 0, so 0 was read as no thumb ({counted(int(zero.sum()), 'answer')})."
        return np.where(zero, np.nan, up), [note]
    if (given == DOWN).any():
        other = table.quote("thumb", int(np.argmax(given == DOWN)))
        table.refuse(zero, lambda _: f"beside {other}, a 0 may be a thumbs down or none; write down, or nothing")
    return up, []
