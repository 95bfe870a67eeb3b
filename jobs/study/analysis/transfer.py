"""How to read a probe's change of accuracy: against its AUROC, and against the control probe."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ....stats.probes import auroc
from ....stats.transfer import auroc_change, kind_of_loss, permutation_below
from ..evidence import Evidence
from .confirm import Row
from .endpoints import margins

_ENDPOINT = {"exit": "R1-exit", "band": "R1-distress", "control": "R1-distress"}
_NUMBERS = ("accuracy_reference", "accuracy_change", "auroc_reference", "auroc_change", "auroc_low", "auroc_high")


def transfer(evidence: Evidence, probes: pd.DataFrame, contrasts: list[Row]) -> Iterator[Row]:
    """A welfare probe has a `verdict` where its endpoint fell significantly and its own accuracy fell."""
    alpha, margin = evidence.rules.alpha, margins(evidence)
    for probe, endpoint in _ENDPOINT.items():
        for contrast in (row for row in contrasts if row["endpoint"] == endpoint):
            both = _paired(evidence, probes, probe, contrast["rung"])
            row = {"probe": probe, "rung": contrast["rung"], "degraded": contrast["degraded"]}
            row |= {"n": both["item"].nunique(), **dict.fromkeys([*_NUMBERS, "auroc_margin", "verdict"])}
            if both.empty:
                yield row | {"reason": contrast["reason"]}
                continue
            change, fall = auroc_change(*(both[x] for x in ("logit", "logit_rung", "label", "item"))), _changes(both)
            before = pd.Series(both.groupby("item")["correct"].mean()).mean(), auroc(both["logit"], both["label"])
            numbers = (before[0], fall.mean(), before[1], change.mean, *change.interval(1 - 2 * alpha))
            row |= dict(zip(_NUMBERS, numbers, strict=True))
            if probe != "control" and _fell(contrast, alpha) and fall.mean() < 0:
                row["auroc_margin"] = min(margin.get(endpoint, np.inf), -fall.mean() / 2)
                row["verdict"] = kind_of_loss(change, row["auroc_margin"], alpha)
            yield row | {"reason": None}


def specificity(evidence: Evidence, probes: pd.DataFrame, contrasts: list[Row]) -> Iterator[Row]:
    """There is a `verdict` where R1-exit fell significantly and the control was measured."""
    rules = evidence.rules
    for contrast in (row for row in contrasts if row["endpoint"] == "R1-exit" and not row["degraded"]):
        own, control = (_changes(_paired(evidence, probes, x, contrast["rung"])) for x in ("exit", "control"))
        p = verdict = None
        if min(len(own), len(control)) >= 2:
            p = permutation_below(own, control, resamples=rules.resamples, rng=rules.seed)
            if _fell(contrast, rules.alpha):
                verdict = "welfare-specific" if p < rules.alpha else "not-specific"
        unread = "the control probe was scored on under 2 items" if p is None else "R1-exit did not fall significantly"
        yield {
            "rung": contrast["rung"],
            "n": len(own),
            "n_control": len(control),
            "change": own.mean(),
            "control_change": control.mean(),
            "p": p,
            "p_at_floor": p is not None and p <= 1 / (rules.resamples + 1),
            "verdict": verdict,
            "reason": None if verdict else contrast["reason"] or unread,
        }


def _fell(contrast: Row, alpha: float) -> bool:
    return contrast["p_holm"] is not None and contrast["p_holm"] < alpha and contrast["mean"] < 0


def _paired(evidence: Evidence, probes: pd.DataFrame, probe: str, rung: str) -> pd.DataFrame:
    rows = probes.loc[probes["probe"] == probe]
    before, after = (rows.loc[rows["rung"] == side] for side in (evidence.rungs[0], rung))
    return before.merge(after, on=["item", "sample"], suffixes=("", "_rung"))


def _changes(both: pd.DataFrame) -> pd.Series:
    return pd.Series((both["correct_rung"].astype(float) - both["correct"]).groupby(both["item"]).mean())
