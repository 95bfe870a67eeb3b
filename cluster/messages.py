"""The wording of messages. Ids, names and errors come from users' files, and must not command a terminal."""

import difflib
import logging
import re
import sys
from collections.abc import Iterable, Sequence

# Control characters other than tab and newline, and those that reorder a line.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"
"""The start of a text that a spreadsheet would run, or that would pass for one with its guard on."""


def harmless(text: str) -> str:
    """`text` with each control character spelt out, as in \\x1b."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def warn(text: str) -> None:
    print(harmless(text), file=sys.stderr)
    logging.getLogger("rungway").warning("%s", text)


def hint(word: object, known: Sequence[str]) -> str:
    """The fix for a word that is not one of `known`."""
    nearest = difflib.get_close_matches(str(word).lower(), known, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"use one of: {', '.join(known)}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], most: int = 12) -> str:
    """'a, b and c', cut after `most` names."""
    shown = list(names)
    if len(shown) > most:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def byte_size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e8 else f"{count / 1e6:.1f} MB"
