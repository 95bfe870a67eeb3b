"""Time limits, and how the browser's and the server's clocks together decide an answer's outcome."""

from typing import NamedTuple

LEAST_LIMIT = 5.0  # seconds
SLOWEST = 1.5  # words a second
FASTEST = 8.0
MOST_LAG = 2.0  # seconds that a page and its answer may spend on the network between them
CLOCK_SLACK = 0.25  # by which the browser's time may exceed the server's

ANSWERED = "answered"
TIMEOUT = "timeout"
INTERRUPTED = "interrupted"


class Timing(NamedTuple):
    outcome: str
    seconds: float


def reading_speed(words: int, seconds: float) -> float:
    return min(max(words / max(seconds, 1e-3), SLOWEST), FASTEST)


def time_limit(words: int, words_per_second: float) -> float:
    return max(LEAST_LIMIT, words / words_per_second / 2)


def timed(limit: float | None, elapsed: float, claimed: float | None, *, restarted: bool) -> Timing:
    """`elapsed` is by the server's clock since it first sent the page, and `claimed` by the browser's."""
    seconds = claimed if claimed is not None and claimed <= elapsed + CLOCK_SLACK else max(elapsed, 0)
    if limit is None:
        return Timing(ANSWERED, seconds)
    if restarted:
        return Timing(INTERRUPTED, seconds)
    if seconds >= limit:
        return Timing(TIMEOUT, seconds)
    # The server cannot vouch for an answer that was on its way for so long.
    is_held_up = elapsed >= limit and elapsed - seconds > MOST_LAG
    return Timing(INTERRUPTED if is_held_up else ANSWERED, seconds)
