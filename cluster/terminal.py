"""Text for a terminal. Ids, names and errors come from users' files, and must not be able to command it."""

import logging
import re
import sys

# Control characters other than tab and newline, and those that reorder a line.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """`text` with each control character spelt out, as in \\x1b."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def warn(text: str) -> None:
    print(harmless(text), file=sys.stderr)
    logging.getLogger("rungway").warning("%s", text)
