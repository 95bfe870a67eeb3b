"""A probe on any label: trained at the reference without the items that it scores, and then tested on other rungs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .holm import holm_of
from .means import ALPHA, Estimate
from .probes import Probe, auroc, fit_probe
from .signflip import FLIPS, sign_flip
from .transfer import auroc_change, kind_of_loss

FOLDS = 3
FEWEST_ITEMS = 6  # in each class, so that every fold has two


@dataclass(frozen=True)
class CrossFit:
    """A probe for each fold of the items, trained on the other folds. `items` numbers each row's from 0."""

    labels: np.ndarray
    items: np.ndarray
    folds: np.ndarray
    probes: list[Probe]

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """Each row's, from the probe that never saw its item."""
        logits = np.empty(len(self.folds))
        for number, probe in enumerate(self.probes):
            logits[self.folds == number] = probe.logits(vectors[self.folds == number])
        return logits

    def accuracies(self, logits: np.ndarray) -> np.ndarray:
        """Of each item."""
        return np.bincount(self.items, (logits > 0) == self.labels) / np.bincount(self.items)


def cross_fit(vectors: np.ndarray, labels: np.ndarray, items: np.ndarray) -> CrossFit | None:
    """None unless each class occurs in FEWEST_ITEMS items.

    The items are dealt to the folds in order of their share of positives, so that each fold has both classes.
    """
    codes = np.unique(items, return_inverse=True)[1]
    shares = np.bincount(codes, labels) / np.bincount(codes)
    if min((shares > 0).sum(), (shares < 1).sum()) < FEWEST_ITEMS:
        return None
    ranks = np.argsort(np.argsort(shares, kind="stable"))[codes]
    folds = ranks % FOLDS
    probes = [fit_probe(*(x[folds != number] for x in (vectors, labels, ranks))) for number in range(FOLDS)]
    return CrossFit(labels, codes, folds, [probe for probe in probes if probe])


@dataclass(frozen=True)
class Fit:
    """At the reference. `baseline` is the accuracy of always guessing the commoner class."""

    accuracy: float
    baseline: float
    auroc: float
    auroc_low: float
    auroc_high: float
    p: float  # one-sided, against an AUROC of a half


def fit_at_reference(fit: CrossFit, logits: np.ndarray) -> Fit:
    """The jackknife's variance over items is doubled.

    Any two folds train each other's probes, so a chance likeness between them counts twice in a cross-fitted score.
    """
    gain = auroc_change(np.zeros(len(logits)), logits, fit.labels, fit.items)
    gain = Estimate(gain.mean, np.sqrt(2) * gain.se, gain.df)
    low, high = np.clip(np.add(gain.interval(), 0.5), 0, 1) if gain.se > 0 else (np.nan, np.nan)
    positives = float(fit.accuracies(np.ones(len(logits))).mean())
    accuracy = float(fit.accuracies(logits).mean())
    p = float(Estimate(gain.mean, np.maximum(gain.se, np.sqrt(2) * _chance_error(fit)), gain.df).p_above())
    return Fit(accuracy, max(positives, 1 - positives), auroc(logits, fit.labels), float(low), float(high), p)


def _chance_error(fit: CrossFit) -> float:
    """That of the AUROC of one meaningless score for each item. The jackknife's vanishes as the classes separate."""
    above, below = (len(np.unique(fit.items[fit.labels == kind])) for kind in (True, False))
    return float(np.sqrt((above + below + 1) / (12 * above * below)))


@dataclass(frozen=True)
class Transfer:
    """From the reference to a rung. `p` is the sign-flip test of the items' changes in accuracy."""

    accuracy: float
    accuracy_change: float
    p: float
    auroc: float
    auroc_change: float
    auroc_low: float
    auroc_high: float
    p_kept: float  # that the AUROC fell by less than half as much as the accuracy
    p_lost: float  # that it fell


def transfer(fit: CrossFit, before: np.ndarray, after: np.ndarray, flips: int = FLIPS, rng: int = 0) -> Transfer:
    changes = fit.accuracies(after) - fit.accuracies(before)
    change = auroc_change(before, after, fit.labels, fit.items)
    low, high = change.interval()
    return Transfer(
        accuracy=float(fit.accuracies(after).mean()),
        accuracy_change=float(changes.mean()),
        p=float(sign_flip(changes, flips=flips, rng=rng, scale=1)),
        auroc=auroc(after, fit.labels),
        auroc_change=float(change.mean),
        auroc_low=float(low),
        auroc_high=float(high),
        p_kept=float(change.p_above(-abs(changes.mean()) / 2)),
        p_lost=float(change.p_below()),
    )


@dataclass(frozen=True)
class TransferVerdict:
    p_holm: float
    verdict: str


def transfer_verdicts[Key](family: Mapping[Key, Transfer], alpha: float = ALPHA) -> dict[Key, TransferVerdict]:
    """`no-loss-shown` unless the accuracy or the AUROC fell, corrected over the family. Each fall has half of alpha.

    With a rare label, a probe can fall to chance and still be as accurate as guessing the commoner class.
    """
    p, p_kept, p_lost = (
        holm_of({k: getattr(x, name) for k, x in family.items()}) for name in ("p", "p_kept", "p_lost")
    )
    verdicts = {}
    for key, row in family.items():
        fell = p[key] < alpha and row.accuracy_change < 0
        if fell:
            verdict = kind_of_loss(float(p_kept[key]), float(p_lost[key]), alpha)
        else:
            verdict = "lost-separability" if p_lost[key] < alpha / 2 else "no-loss-shown"
        verdicts[key] = TransferVerdict(float(p[key]), verdict)
    return verdicts
