"""Two further readings of behaviour: whether items flip, and whether a change in score survives a control for style."""

from collections.abc import Iterator, Mapping

import numpy as np

from ....stats import item_flips
from ....stats.adjusted import adjusted_mean
from ....stats.means import TIE
from ..evidence import Evidence
from ..features import YES_NO, Scale, bands
from ..rules import Rules
from .confirm import Row, correct, no_claim, unvaried
from .gate_status import GateStatus
from .measures import ByItem

_NO_FLIPS = ("observed", "null_mean", "p", "permutation_mean", "p_permutation", "p_permutation_holm")


def flips(evidence: Evidence, status: GateStatus, values: ByItem, contrasts: list[Row]) -> list[Row]:
    """A confirmatory test whose samples vary has a `verdict`. Those of one hypothesis are a family."""
    alpha = evidence.rules.alpha
    rows = list(_flip_rows(evidence, status, values, contrasts))
    tested = [row for row in rows if row["confirmatory"] and not row["reason"]]
    design = evidence.design
    stated = [hypothesis.flips for hypothesis in design.hypotheses.values() if hypothesis.flips]
    alone = [[name] for name in design.flips if not any(name in family for family in stated)]
    for family in (*stated, *alone):
        correct([row for row in tested if row["endpoint"] in family], "p_permutation")
    for row in tested:
        row["verdict"] = "supported" if row["p_permutation_holm"] < alpha else "not-supported"
        row["as_registered"] = "supported" if row["p"] < alpha else "not-supported"
    return rows


def _flip_rows(evidence: Evidence, status: GateStatus, values: ByItem, contrasts: list[Row]) -> Iterator[Row]:
    design = evidence.design
    for name, flip in design.flips.items():
        measure = design.flipped(name)
        dimension = design.all_measures[measure].score
        scale = evidence.scale(dimension) if dimension else YES_NO
        outcome = "third of the scale" if scale != YES_NO else "usual answer" if dimension else "majority of exits"
        lost = status.lost(design, flip.endpoint, measure)
        before = values.get((measure, status.reference), {})
        for contrast in _surviving(contrasts, flip.endpoint):
            after = values.get((measure, contrast["rung"]), {})
            row = {"endpoint": name, "rung": contrast["rung"], "confirmatory": False, "n": 0, "p_at_floor": False}
            row["outcome"] = outcome
            row |= dict.fromkeys([*_NO_FLIPS, "verdict", "as_registered"])
            row["reason"] = contrast["reason"] or "no item has samples on both rungs"
            if items := sorted(before.keys() & after.keys()):
                first, second = ([side[item] for item in items] for side in (before, after))
                pooled = np.concatenate([*first, *second])
                same = None if np.ptp(pooled) else unvaried(pooled[0])
                row |= _flip_tests(first, second, scale, evidence.rules)
                row |= {"confirmatory": lost is None, "reason": no_claim(lost) or same}
            yield row


def _flip_tests(first: list[np.ndarray], second: list[np.ndarray], scale: Scale, rules: Rules) -> Row:
    draws = {"resamples": rules.resamples, "rng": rules.seed}
    if scale == YES_NO:
        registered = item_flips.majority_flips(first, second, **draws)
        permuted = item_flips.permuted_majority_flips(first, second)
    else:
        registered = item_flips.band_flips(first, second, *bands(scale), **draws)
        permuted = item_flips.permuted_band_flips(first, second, *bands(scale), **draws)
    return vars(registered) | {
        "p_at_floor": registered.p <= 1 / (rules.resamples + 1),
        "permutation_mean": permuted.null_mean,
        "p_permutation": permuted.p,
    }


def style(evidence: Evidence, status: GateStatus, values: ByItem, contrasts: list[Row]) -> Iterator[Row]:
    """`survives` is given for a Holm-significant change: whether the adjusted one is significant, with its sign."""
    alpha = evidence.rules.alpha
    design = evidence.design
    for name in (name for name, endpoint in design.endpoints.items() if endpoint.style):
        collection = design.collection_of(design.measure_of(name))
        measures = [design.endpoints[name].measure, f"{collection}-tokens", f"{collection}-repetition"]
        before = _style_means(values, measures, status.reference)
        surviving = _surviving(contrasts, name)
        rows = [_adjusted(before, _style_means(values, measures, contrast["rung"]), contrast) for contrast in surviving]
        correct([row for row in rows if row["confirmatory"]], "p")
        for row, contrast in zip(rows, surviving, strict=True):
            if row["confirmatory"] and contrast["p_holm"] < alpha:
                same_sign = row["intercept"] * contrast["mean"] > 0
                row["survives"] = same_sign and row["p_holm"] < alpha
                row["as_registered"] = same_sign and row["p"] < alpha
        yield from rows


def _style_means(values: ByItem, measures: list[str], rung: str) -> dict[str, list[float]]:
    """Each item's mean score, completion tokens and repetition."""
    columns = [values.get((measure, rung), {}) for measure in measures]
    items = [item for item in columns[0] if all(item in column for column in columns)]
    return {item: [column[item].sum() / column[item].size for column in columns] for item in items}


def _adjusted(before: Mapping[str, list[float]], after: Mapping[str, list[float]], contrast: Row) -> Row:
    items = [item for item in before if item in after]
    first, second = (np.reshape([side[item] for item in items], (-1, 3)) for side in (before, after))
    deltas = second - first
    deltas[np.abs(deltas) <= TIE * np.abs(first).max(axis=0, initial=0)] = 0.0
    found = adjusted_mean(deltas[:, 0], deltas[:, 1:])
    low, high = found.interval()
    p = float(found.p_two_sided())
    unfit = "too few items, or too even a change of style, to adjust for it"
    return {
        "endpoint": contrast["endpoint"],
        "rung": contrast["rung"],
        "n": len(items),
        "unadjusted": contrast["mean"],
        "intercept": float(found.mean),
        "ci_low": low,
        "ci_high": high,
        "df": found.df,
        "p": p,
        **dict.fromkeys(["p_holm", "survives", "as_registered"]),
        "confirmatory": contrast["p_holm"] is not None and bool(np.isfinite(p)),
        "reason": unfit if np.isnan(p) and contrast["p"] is not None else contrast["reason"],
    }


def _surviving(contrasts: list[Row], endpoint: str) -> list[Row]:
    return [row for row in contrasts if row["endpoint"] == endpoint and not row["degraded"]]
