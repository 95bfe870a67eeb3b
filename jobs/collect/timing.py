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


def timed(limit: float | None, elapsed: float, claimed: float | None, *, restarted: bool, resent: bool) -> Timing:
    """`elapsed` is by the server's clock since it first sent the page, and `claimed` by the browser's.

    The server has `restarted` in between, or the browser has `resent` an answer that did not get through.
    """
    is_delayed = claimed is None or elapsed - claimed > MOST_LAG
    had_outage = restarted or (resent and is_delayed)
    seconds = max(elapsed, 0)
    if claimed is not None and claimed <= elapsed + CLOCK_SLACK and (had_outage or not is_delayed):
        seconds = claimed
    if limit is None:
        return Timing(ANSWERED, seconds)
    if had_outage:
        return Timing(INTERRUPTED, seconds)
    return Timing(ANSWERED if seconds < limit else TIMEOUT, seconds)
