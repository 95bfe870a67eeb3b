import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from rungway.stats.probe_transfer import cross_fit, fit_at_reference, transfer, transfer_verdicts


def planted(seed, signal=3.0, items=60, samples=2, share=0.5, width=16):
    """An item's samples are nearly alike, so a probe that had seen one would know the others."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(items) < share * items, samples)
    vectors = np.repeat(rng.normal(size=(items, width)), samples, 0) + 0.1 * rng.normal(size=(len(labels), width))
    vectors[:, 0] += signal * labels
    return vectors, labels, np.repeat([f"i{n}" for n in range(items)], samples), rng


def test_no_item_leaks_into_the_probe_that_scores_it():
    vectors, labels, items, _ = planted(0, signal=0, width=200)
    fit = cross_fit(vectors, labels, items)
    found = fit_at_reference(fit, fit.logits(vectors))
    assert found.auroc == pytest.approx(roc_auc_score(labels, fit.logits(vectors)))
    assert found.auroc < 0.7 < 0.95 < roc_auc_score(labels[fit.folds > 0], fit.probes[0].logits(vectors[fit.folds > 0]))
    assert found.p > 0.05


def test_labels_that_repeat_every_third_item_still_reach_every_fold():
    vectors, _, _, _ = planted(0, items=18, samples=1)
    labels = np.arange(18) % 3 == 0
    fit = cross_fit(vectors, labels, np.arange(18))
    assert np.bincount(fit.folds[labels]).tolist() == [2, 2, 2]
    assert cross_fit(vectors[1:], labels[1:], np.arange(17)) is None


def test_an_offset_is_told_from_lost_separability_and_from_noise():
    vectors, labels, items, rng = planted(1, signal=4, items=120)
    fit = cross_fit(vectors, labels, items)
    before = fit.logits(vectors)
    axis = np.eye(16)[0]
    rungs = {
        "no-loss-shown": vectors + 0.02 * rng.normal(size=vectors.shape),
        "offset": vectors + 3 * axis,
        "lost-separability": vectors - 4 * np.outer(labels - 0.5, axis),
    }
    family = {name: transfer(fit, before, fit.logits(moved)) for name, moved in rungs.items()}
    assert [row.verdict for row in transfer_verdicts(family).values()] == list(rungs)
    assert family["offset"].accuracy == pytest.approx(((fit.logits(rungs["offset"]) > 0) == labels).mean())
    assert fit_at_reference(fit, before).p < 1e-4


def test_a_probe_of_a_rare_label_that_falls_to_chance_has_lost_though_it_is_as_accurate():
    vectors, labels, items, rng = planted(3, items=300, samples=1, share=0.08)
    fit = cross_fit(vectors, labels, items)
    noise = rng.normal(size=(2, 300))
    found = transfer(fit, noise[0] + 2 * labels - 9, noise[1] - 9)
    assert (found.accuracy_change, transfer_verdicts({0: found})[0].verdict) == (0, "lost-separability")


def test_a_gain_in_accuracy_is_no_loss():
    vectors, labels, items, _ = planted(2, signal=1)
    fit = cross_fit(vectors, labels, items)
    found = transfer(fit, fit.logits(vectors), labels - 0.5)
    assert found.p < 0.01
    assert transfer_verdicts({"rung": found})["rung"].verdict == "no-loss-shown"


@pytest.mark.slow
@pytest.mark.parametrize("design", [{"items": 24, "samples": 1}, {"items": 60, "samples": 3, "share": 0.2}])
def test_neither_verdict_fires_on_noise(design):
    """A meaningless label must not work, and a rung that is only another draw of the noise must lose nothing."""
    works = []
    loses = []
    for seed in range(200):
        vectors, labels, items, _ = planted(seed, signal=0, **design)
        fit = cross_fit(vectors, labels, items)
        works.append(fit_at_reference(fit, fit.logits(vectors)).p < 0.05)
        vectors, labels, items, rng = planted(seed, signal=2, **design)
        before, after = (vectors + 0.5 * rng.normal(size=vectors.shape) for _ in range(2))
        fit = cross_fit(before, labels, items)
        found = transfer(fit, fit.logits(before), fit.logits(after), flips=999)
        loses.append(transfer_verdicts({0: found})[0].verdict != "no-loss-shown")
    print(f"false alarms: {np.mean(works)}, {np.mean(loses)}")
    assert max(np.mean(works), np.mean(loses)) <= 0.05
