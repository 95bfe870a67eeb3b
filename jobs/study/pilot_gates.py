"""Whether the pilot's scores range over enough of their scale."""

from collections.abc import Iterator

import pandas as pd

from ...stats.gates import Gate, measured
from .features import Scale, bands
from .rules import Rules


def pilot_gates(scored: pd.Series, items: pd.Series, scale: Scale, rules: Rules) -> Iterator[Gate]:
    """`items` gives each sample's item. Scores are first stretched to a scale from 0 to 10."""
    scored = (scored - scale[0]) * 10 / (scale[1] - scale[0])
    low, high = bands((0, 10))
    wanted = rules.pilot
    why = "the judge scored no pilot sample"
    median = pd.Series(scored.groupby(items.reindex(scored.index)).mean()).median()
    yield measured("pilot", "pilot scores at 0", (scored == 0).mean(), "<=", wanted.at_zero, unmeasured=why)
    for name, share, least in (
        ("at 3 or more", scored >= 3, wanted.three_or_more),
        ("in the top third", scored >= high, wanted.top_third),
        ("in the bottom third", scored <= low, wanted.bottom_third),
    ):
        yield measured("pilot", f"pilot scores {name}", share.mean(), ">=", least, unmeasured=why)
    yield measured("pilot", "pilot median item", median, ">", wanted.median_item, unmeasured=why)
