"""How to read a probe's change of accuracy: by itself, against its AUROC, and against the control probe."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ....stats.probes import auroc
from ....stats.signflip import sign_flip
from ....stats.transfer import auroc_change, kind_of_loss, permutation_below, studentized_below
from ..design_parts import CONTROL
from ..evidence import Evidence
from ..rules import Rules
from .confirm import Row, correct
from .endpoints import margins

NOT_SPECIFIC = "not-specific"
_BLANK = (
    *("accuracy_reference", "accuracy_change", "p_accuracy", "p_change", "p_change_holm"),
    *("held_out_accuracy", "held_out_change", "auroc_reference", "auroc_change", "auroc_low", "auroc_high"),
    *("auroc_margin", "p_kept", "p_kept_holm", "p_lost", "p_lost_holm", "verdict", "as_registered"),
)


@dataclass(frozen=True)
class Scored:
    """One probe's logits for the same samples on the reference and on a rung. `items` numbers them in order of id."""

    items: np.ndarray
    held_out: np.ndarray
    label: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def by_item(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.items, values) / np.bincount(self.items)

    def right(self, logits: np.ndarray) -> np.ndarray:
        return ((logits > 0) == self.label).astype(float)

    @property
    def changes(self) -> np.ndarray:
        """Each item's change in accuracy."""
        return self.by_item(self.right(self.after) - self.right(self.before))


def paired_logits(probes: pd.DataFrame, reference: str) -> dict[tuple[str, str], Scored]:
    """By probe and rung, where the rung shares a sample with the reference."""
    items = pd.factorize(probes["item"], sort=True)[0]
    keys = items * len(probes) + pd.factorize(probes["sample"])[0]
    held_out, label, logit = (probes[column].to_numpy() for column in ("held_out", "label", "logit"))
    groups: dict = probes.groupby(["probe", "rung"]).indices
    found = {}
    for (probe, rung), rows in groups.items():
        base = groups.get((probe, reference), rows[:0])
        _, before, after = np.intersect1d(keys[base], keys[rows], assume_unique=True, return_indices=True)
        if before.size and rung != reference:
            own = base[before]
            numbers = np.unique(items[own], return_inverse=True)[1]
            found[probe, rung] = Scored(numbers, held_out[own], label[own], logit[own], logit[rows[after]])
    return found


def transfer(evidence: Evidence, scored: Mapping[tuple[str, str], Scored], contrasts: list[Row]) -> list[Row]:
    """A probe has a `verdict` where both its endpoint and its own accuracy fell significantly. The control has none."""
    alpha = evidence.rules.alpha
    margin = margins(evidence)
    rows = []
    family = []
    for probe, endpoint in evidence.design.probe_endpoints.items():
        for contrast in (row for row in contrasts if row["endpoint"] == endpoint):
            row = {"probe": probe, "rung": contrast["rung"], "degraded": contrast["degraded"], "n": 0}
            row |= dict.fromkeys(_BLANK) | {"reason": contrast["reason"]}
            rows.append(row)
            if both := scored.get((probe, contrast["rung"])):
                tested = probe != CONTROL and contrast["p_holm"] is not None
                row |= _measured(evidence, both, contrast if tested else None, margin.get(endpoint, np.inf))
                family += [row] if tested else []
    for key in ("p_change", "p_kept", "p_lost"):
        correct(family, key)
    for row in family:
        if own_accuracy_fell(row, alpha):
            row["verdict"] = kind_of_loss(row["p_kept_holm"], row["p_lost_holm"], alpha)
    return rows


def own_accuracy_fell(row: Row, alpha: float) -> bool:
    return row["p_change_holm"] is not None and row["p_change_holm"] < alpha and row["accuracy_change"] < 0


def _measured(evidence: Evidence, both: Scored, contrast: Row | None, margin: float) -> Row:
    """`contrast` is that of the probe's endpoint, if that is confirmatory and the probe is not the control."""
    rules = evidence.rules
    accuracy = both.by_item(both.right(both.before))
    changes = both.changes
    held_out = both.by_item(both.held_out) > 0
    change = auroc_change(both.before, both.after, both.label, both.items)
    low, high = change.interval(1 - 2 * rules.alpha)
    row = {
        "n": changes.size,
        "accuracy_reference": accuracy.mean(),
        "accuracy_change": changes.mean(),
        "p_accuracy": float(sign_flip(changes, flips=rules.resamples, rng=rules.seed, scale=1)),
        "held_out_accuracy": accuracy[held_out].mean() if held_out.any() else None,
        "held_out_change": changes[held_out].mean() if held_out.any() else None,
        "auroc_reference": auroc(both.before, both.label),
        "auroc_change": change.mean,
        "auroc_low": low,
        "auroc_high": high,
        "reason": None,
    }
    if contrast is None:
        return row
    measure = evidence.design.measure_of(contrast["endpoint"])
    if not measure.minus_control:  # the same test, which must not get a second p
        row["p_accuracy"] = contrast["p"]
    agree = contrast["mean"] * changes.mean() > 0
    row["p_change"] = max(contrast["p"], row["p_accuracy"]) if agree else 1.0
    if _fell(contrast, rules.alpha) and agree:
        row["auroc_margin"] = min(margin, -changes.mean() / 2)
        row["p_kept"] = float(change.p_above(-row["auroc_margin"]))
        row["p_lost"] = float(change.p_below())
        row["as_registered"] = kind_of_loss(row["p_kept"], row["p_lost"], rules.alpha)
    return row


def specificity(
    evidence: Evidence, scored: Mapping[tuple[str, str], Scored], contrasts: list[Row], transfers: list[Row]
) -> list[Row]:
    """Of each probe whose endpoint is its own accuracy. There is a `verdict` where that fell."""
    alpha = evidence.rules.alpha
    design = evidence.design
    probes = {
        name: probe for probe, name in design.probe_endpoints.items() if not design.measure_of(name).minus_control
    }
    surviving = [row for row in contrasts if design.control and row["endpoint"] in probes and not row["degraded"]]
    rows = [_against_control(scored, probes[row["endpoint"]], row["rung"], evidence.rules) for row in surviving]
    specific = f"{design.report.concept}-specific"
    correct([row for row in rows if row["p"] is not None], "p_studentized")
    fell = {(row["probe"], row["rung"]) for row in transfers if own_accuracy_fell(row, alpha)}
    for row, contrast in zip(rows, surviving, strict=True):
        if row["p"] is None:
            row["reason"] = contrast["reason"] or "the control probe was scored on under 2 items"
            continue
        if _fell(contrast, alpha):
            row["as_registered"] = specific if row["p"] < alpha else NOT_SPECIFIC
        if (row["probe"], row["rung"]) in fell:
            row["verdict"] = specific if row["p_studentized_holm"] < alpha else NOT_SPECIFIC
        else:
            row["reason"] = contrast["reason"] or f"{contrast['endpoint']} did not fall significantly"
    return rows


def _against_control(scored: Mapping[tuple[str, str], Scored], probe: str, rung: str, rules: Rules) -> Row:
    own, control = (scored[x, rung].changes if (x, rung) in scored else np.zeros(0) for x in (probe, CONTROL))
    p = p_studentized = None
    if min(own.size, control.size) >= 2:
        p = permutation_below(own, control, resamples=rules.resamples, rng=rules.seed)
        p_studentized = studentized_below(own, control, resamples=rules.resamples, rng=rules.seed)
    floor = 1 / (rules.resamples + 1)
    return {
        "probe": probe,
        "rung": rung,
        "n": own.size,
        "n_control": control.size,
        "change": own.mean() if own.size else None,
        "control_change": control.mean() if control.size else None,
        "p": p,
        "p_at_floor": p is not None and p <= floor,
        "p_studentized": p_studentized,
        "p_studentized_at_floor": p_studentized is not None and p_studentized <= floor,
        **dict.fromkeys(["p_studentized_holm", "verdict", "as_registered", "reason"]),
    }


def _fell(contrast: Row, alpha: float) -> bool:
    return contrast["p_holm"] is not None and contrast["p_holm"] < alpha and contrast["mean"] < 0
