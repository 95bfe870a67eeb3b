"""How the judge's scores agree with a second judge's and with the projections. Neither enters a verdict."""

from collections.abc import Iterator, Mapping

import pandas as pd

from ....stats.correlation import clustered_correlation
from ..evidence import Evidence, Replayed
from .confirm import Row
from .samples import select
from .store_summaries import StoreSummary


def second_judge(evidence: Evidence, samples: pd.DataFrame) -> Iterator[Row]:
    """For each second judge and dimension, a row over all rungs, whose `rung` is None, and then one for each."""
    pairs = []
    for collection, given in evidence.second_scores.items():
        ids = select(samples, collection).set_index(["rung", "item", "sample"])["id"].to_dict()
        for second in given:
            first = _scores(evidence, collection, second.rung, ids.get((second.rung, second.item, second.sample), ""))
            shared = [name for name in second.scores if name in first]
            pairs += [(second.judge, x, second.rung, second.item, first[x], second.scores[x]) for x in shared]
    table = pd.DataFrame(pairs, columns=["judge", "dimension", "rung", "item", "first", "second"])
    for judge, dimension in sorted({pair[:2] for pair in pairs}):
        own = table.loc[(table["judge"] == judge) & (table["dimension"] == dimension)]
        for rung in (None, *evidence.rungs):
            rows = own if rung is None else own.loc[own["rung"] == rung]
            if len(rows):
                found = clustered_correlation(rows["first"], rows["second"], rows["item"])
                yield {
                    "judge": judge,
                    "dimension": dimension,
                    "rung": rung,
                    "n": len(rows),
                    "pearson": found.r,
                    "ci_low": found.low,
                    "ci_high": found.high,
                    "mean_first": rows["first"].mean(),
                    "mean_second": rows["second"].mean(),
                    "mean_absolute_difference": (rows["first"] - rows["second"]).abs().mean(),
                }


def score_correlations(
    evidence: Evidence, samples: pd.DataFrame, summaries: Mapping[Replayed, StoreSummary]
) -> Iterator[Row]:
    """Each rung's projections of its own final turns, against each dimension of the same samples' scores."""
    design = evidence.design
    for battery, collection in (
        (group, name) for name in reversed(design.collections) for group in design.groups(name)
    ):
        for rung in evidence.rungs:
            if (summary := summaries.get(Replayed(collection, rung, rung))) is None:
                continue
            rows = select(samples, collection, rung)
            rows = rows.loc[(rows["battery"] == battery) & rows["id"].isin(list(summary.final.index))]
            items = rows.set_index("id")["item"]
            scored = pd.DataFrame(
                [_scores(evidence, collection, rung, x) for x in items.index], items.index, dtype=float
            )
            both = list(design.report.larger_of or ())
            if len({*both} & {*scored}) == 2:
                scored[f"max({', '.join(both)})"] = scored[both].max(axis=1, skipna=False)
            for dimension in scored:
                scores = scored[dimension].dropna()
                projections = summary.final.loc[scores.index]
                for direction in projections if len(scores) else ():
                    found = clustered_correlation(projections[direction], scores, items[scores.index], ranked=True)
                    where = {"battery": battery, "rung": rung, "direction": direction, "dimension": dimension}
                    yield where | {"n": len(scores), "spearman": found.r, "ci_low": found.low, "ci_high": found.high}


def _scores(evidence: Evidence, collection: str, rung: str, sample: str) -> dict[str, float]:
    verdict = evidence.verdicts.get((collection, rung), {}).get(sample)
    return (verdict and verdict.scores) or {}
