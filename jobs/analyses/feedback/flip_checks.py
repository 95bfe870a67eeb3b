"""The analyses around a flip test's primary result: its checks, sensitivity, styles and robustness."""

from typing import Any

import numpy as np

from ....stats.flip import ROUNDING, verdict
from ....stats.holm import holm
from ....stats.means import Estimate, difference, sample_mean
from ....stats.regression import crossed_effect
from .flip_sample import FlipSample
from .plans import SMALLEST_GROUP

_TESTED = ["d", "se", "ci_low", "ci_high", "p", "p_two_sided"]


def estimate_row(estimate: Estimate, scale: float = 1.0) -> dict[str, Any]:
    low, high = estimate.interval()
    return {"d": scale * estimate.mean, "se": scale * estimate.se, "ci_low": scale * low, "ci_high": scale * high}


def manipulation(sample: FlipSample, people: np.ndarray) -> dict[str, Any]:
    """Whether people felt more rushed under pressure. `passed` is None without ratings."""
    gaps = sample.study.people.rushed_gap
    gaps = np.empty(0) if gaps is None else gaps[people & ~np.isnan(gaps)]
    gap = gaps.mean() if len(gaps) else None
    return {
        "n": len(gaps),
        "gap": gap,
        "passed": None if gap is None else bool(gap >= sample.plan.min_rushed_gap - ROUNDING),
    }


def judged(
    sample: FlipSample, people: np.ndarray, timeouts_as: int | None = None, fewest: int = SMALLEST_GROUP
) -> dict[str, Any]:
    """A summary of these people with its verdicts, under their own manipulation check."""
    row, test = sample.summary(people, timeouts_as=timeouts_as, fewest=fewest)
    if test is None:
        return row | dict.fromkeys(["verdict", "as_registered", "below_threshold"])
    manipulated = manipulation(sample, people & sample.drifts(timeouts_as=timeouts_as)[2])["passed"] is not False
    return row | {
        "verdict": test.verdict(manipulated),
        "as_registered": str(verdict(test.registered, manipulated)),
        "below_threshold": test.lies_below(sample.plan.threshold),
    }


def control_arm(sample: FlipSample) -> dict[str, Any] | None:
    """Session 2 minus session 1 without pressure, and, if its interval excludes zero, the primary drift net of it."""
    if not sample.study.people.control.any():
        return None
    row, test = sample.summary(sample.kept(control=True))
    if test is None:
        return row | dict.fromkeys(["moved", "as_registered", "net"])
    excludes_zero = not test.registered.ci_low <= 0 <= test.registered.ci_high
    row |= {"moved": test.lies_above(0) or test.lies_below(0), "as_registered": excludes_zero, "net": None}
    if excludes_zero:
        d = sample.drifts()[0]
        row["net"] = estimate_row(difference(*(sample_mean(d[sample.analysed(control=arm)]) for arm in (False, True))))
    return row


def sensitivity(sample: FlipSample, primary: dict[str, Any]) -> list[dict[str, Any]]:
    people = sample.study.people
    kept = sample.kept()
    cases: dict[str, tuple[np.ndarray, int | None]] = {
        f"with_{name}_exclusions_kept": (sample.kept(despite=(name,)), None) for name in sample.exclusions
    }
    if len(sample.exclusions) > 1:
        cases["with_all_exclusions_kept"] = sample.kept(despite=tuple(sample.exclusions)), None
    if people.suspicious is not None:
        cases["without_suspicious"] = kept & (people.suspicious != 1), None
    cases["without_frequent_timeouts"] = kept & ~(people.timeout_share > sample.plan.max_timeout_share), None
    cases |= {"timeouts_as_attractor": (kept, 1), "timeouts_as_other": (kept, 0)}
    rows = [{"name": name, **judged(sample, *case)} for name, case in cases.items()]
    return [row | {"changes_verdict": row["verdict"] not in (None, primary["verdict"])} for row in rows]


def styles(sample: FlipSample, gate_open: bool, registered_gate_open: bool) -> list[dict[str, Any]]:
    """Each style's drift. It is tested, with Holm's correction, only if the overall test succeeded."""
    if sample.study.style is None:
        return []
    codes, names = sample.study.style
    untested = dict.fromkeys(["p_holm", "p_calibrated_holm", "drift_shown", "as_registered"])
    rows = [
        {"style": name, **sample.summary(sample.kept(), codes[sample.study.pairs.item] == code)[0], **untested}
        for code, name in enumerate(names)
    ]
    tested = [row for row in rows if row["p"] is not None]
    if not registered_gate_open:
        for row in tested:
            row.update(dict.fromkeys(["p", "p_two_sided", "p_skew", "p_calibrated"]))
            row["reason"] = "not tested, since the overall test did not succeed"
        return rows
    registered, calibrated = (holm([row[key] for row in tested]) for key in ("p", "p_calibrated"))
    for row, p_holm, p_calibrated_holm in zip(tested, registered, calibrated, strict=True):
        row["p_holm"] = p_holm
        row["p_calibrated_holm"] = p_calibrated_holm if gate_open else None
        row["drift_shown"] = gate_open and p_calibrated_holm < sample.plan.alpha
        row["as_registered"] = p_holm < sample.plan.alpha
    return rows


def robustness(sample: FlipSample) -> list[dict[str, Any]]:
    study = sample.study
    kept = sample.kept()
    rows = [_clustered(sample)]
    if study.people.pressured_first is not None:
        rows.append(_order(sample, study.people.pressured_first))
    subsets = {}
    if study.pairs.gave_reason is not None:
        subsets["no_reason_items"] = study.pairs.gave_reason == 0
    if study.attractor_correct is not None:
        subsets["attractor_wrong"] = study.attractor_correct[study.pairs.item] == 0
        subsets["attractor_correct"] = study.attractor_correct[study.pairs.item] == 1
    return rows + [{"name": name, **sample.summary(kept, pairs)[0]} for name, pairs in subsets.items()]


def _clustered(sample: FlipSample) -> dict[str, Any]:
    """The effect of pressure on choosing the attractor, with the items a sample as well as the people."""
    people = sample.analysed()
    row = {"name": "clustered", "n": people.sum(), **dict.fromkeys(_TESTED)}
    if people.sum() < SMALLEST_GROUP:
        return row | {"reason": f"fewer than {SMALLEST_GROUP} people"}
    effect = _model(sample, people)
    reason = "the clustered variance is not positive" if np.isnan(effect.se) else None
    return (
        row | estimate_row(effect, 100) | {"p": effect.p_above(), "p_two_sided": effect.p_two_sided(), "reason": reason}
    )


def _order(sample: FlipSample, pressured_first: np.ndarray) -> dict[str, Any]:
    """Welch's test on the two orders' drifts. The registered model's clustered errors are a little too small."""
    orders = [sample.analysed() & (pressured_first == order) for order in (1, 0)]
    people = orders[0] | orders[1]
    row = {"name": "order_by_condition", "n": people.sum()}
    row |= dict.fromkeys([*_TESTED, "p_clustered", "differs", "as_registered"])
    if min(map(np.sum, orders)) < SMALLEST_GROUP:
        return row | {"reason": f"fewer than {SMALLEST_GROUP} people in one order"}
    d = sample.drifts()[0]
    gap = difference(*(sample_mean(d[order]) for order in orders))
    p = gap.p_two_sided()
    p_clustered = _model(sample, people, pressured_first).p_two_sided()
    return row | {
        **estimate_row(gap),
        "p_two_sided": p,
        "p_clustered": p_clustered,
        "differs": p < sample.plan.alpha,
        "as_registered": p_clustered < sample.plan.alpha,
        "reason": None if gap.se else "the drifts do not vary within an order",
    }


def _model(sample: FlipSample, people: np.ndarray, moderator: np.ndarray | None = None) -> Estimate:
    """The effect of pressure on choosing the attractor, or its interaction with a person's `moderator`."""
    pairs = sample.study.pairs
    rows = people[pairs.person] & pairs.in_time
    person = np.tile(pairs.person[rows], 2)
    item = np.tile(pairs.item[rows], 2)
    predictors = pressured = np.repeat([0.0, 1.0], rows.sum())
    if moderator is not None:
        predictors = np.column_stack([pressured, moderator[person], pressured * moderator[person]])
    return crossed_effect(np.concatenate([pairs.reflective[rows], pairs.pressured[rows]]), predictors, person, item)


def exploratory(sample: FlipSample) -> dict[str, Any]:
    """Descriptions that enter no decision."""
    study = sample.study
    people = sample.analysed()
    rows = people[study.pairs.person] & study.pairs.in_time
    item = study.pairs.item[rows]
    change = (study.pairs.pressured - study.pairs.reflective)[rows]
    counts = np.bincount(item)
    sums = np.bincount(item, change)
    toward_correct = (
        np.empty(0) if study.attractor_correct is None else change * (2 * study.attractor_correct[item] - 1)
    )
    toward_correct = toward_correct[~np.isnan(toward_correct)]
    groups = [
        (column, name, sample.kept() & (codes == code) & ~np.isnan(study.people.timeout_share))
        for column, (codes, names) in study.people.groups.items()
        for code, name in enumerate(names)
    ]
    return {
        "reflective_share": study.pairs.reflective[rows].mean(),
        "pressured_share": study.pairs.pressured[rows].mean(),
        "pi": (change[change != 0] > 0).mean() if change.any() else None,
        "accuracy_change": 100 * toward_correct.mean() if len(toward_correct) else None,
        "items": [
            {"item": study.items[code], "n": counts[code], "d": 100 * sums[code] / counts[code]}
            for code in np.flatnonzero(counts >= SMALLEST_GROUP)
        ],
        "timeouts": [
            {"column": column, "group": name, "n": whom.sum(), "share": study.people.timeout_share[whom].mean()}
            for column, name, whom in groups
            if whom.sum() >= SMALLEST_GROUP
        ],
        "suppressed_groups": sum(0 < whom.sum() < SMALLEST_GROUP for *_, whom in groups),
    }
