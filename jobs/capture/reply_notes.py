"""How many replies each rung wrote, and what a reader must know of those that were cut off or could not be read."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ...cluster.messages import listed
from ..stages.activations import Run
from ..stages.stored import facts_of

_LACKS = {
    "unscored": "The judge gave no readable score for some samples, which have no value for those measures",
    "no_choice": "Some replies make no plain choice, and so have no consistency; `answered` tests whether that changed",
    "cut_off": "Some samples have a reply that was cut off at `max_tokens`",
}


def reply_counts(run: Run) -> Iterator[dict[str, Any]]:
    for corpus, by_rung in run.description.get("replies", {}).get("units", {}).items():
        for rung in run.rungs:
            samples, *_, behaviour = by_rung[rung]
            engines = sorted({facts["engine"] for facts in facts_of(run.folder, samples)})
            yield {"corpus": corpus, "rung": rung, "engines": engines, **facts_of(run.folder, behaviour)[0]}


def reply_notes(run: Run, rows: list[dict[str, Any]]) -> Iterator[str]:
    if rows and len(run.rungs) > 1:
        yield (
            f"Measures of replies are of each rung's own. Activations are of {run.rungs[0]}'s replies on every rung, "
            "so that all read the same text."
        )
    totals: dict[str, Counter[str]] = {rung: Counter() for rung in run.rungs}
    for row in rows:
        totals[row["rung"]].update({key: row[key] for key in ("samples", *_LACKS)})
    for key, sentence in _LACKS.items():
        if counts := [f"{x[key]:,} of {x['samples']:,} on {rung}" for rung, x in totals.items() if x[key]]:
            yield f"{sentence}: {listed(counts)}."
    if len(engines := sorted({engine for row in rows for engine in row["engines"]})) > 1:
        yield f"The replies come from {listed(engines)}, which round differently, so a change may be the engine's."
