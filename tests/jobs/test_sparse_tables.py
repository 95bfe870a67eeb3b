"""Thin or lopsided data give a result or a refusal, never a crash or a warning."""

import numpy as np
import pytest

from rungway import jobs
from rungway.scripts.benchmarks import tables

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def thinned(frame, rng, optional):
    """Some of the rows, with some optional columns dropped or mostly blank, and perhaps one column constant."""
    frame = frame.sample(frac=rng.choice([0.05, 0.5, 0.9, 1]), random_state=rng).astype(str)
    for name in optional:
        fate = rng.integers(5)
        if fate == 0:
            frame = frame.drop(columns=name)
        elif fate == 1:
            frame[name] = frame[name].where(rng.random(len(frame)) < 0.03, "")
    if rng.random() < 0.5:
        name = rng.choice(frame.columns[2:])
        frame[name] = frame[name].iloc[0]
    return frame


def analyse(kind, seed, folder, out=None):
    rng, path = np.random.default_rng(seed), folder / "table.csv"
    if kind == "ladder":
        jobs.init(kind, folder / str(seed))
        frame = thinned(tables.ladder(seed, items=3), rng, [])
        return jobs.analyze_ladder(tables.save(frame, path), folder / str(seed) / "config.yaml", out=out)
    if kind == "flip":
        frame = tables.flip(seed, people=rng.integers(2, 12), items=14, control=rng.integers(7))
        return jobs.analyze_flip(
            tables.save(thinned(frame, rng, frame.columns[6:]), path), blinded=seed % 5 == 0, out=out
        )
    if kind == "sittings":
        frame = tables.votes(seed, sittings=rng.integers(10, 40), raters=15)
        return jobs.analyze_sittings(tables.save(thinned(frame, rng, frame.columns[3:5]), path), out=out)
    labels, log, benchmark = tables.labelling(
        seed, raters=15, sessions=2, length=rng.integers(1, 4), items=8, answers=2
    )
    inputs = {
        "conditions": tables.save(log.assign(checkin_alert_1to5=None) if seed % 2 else log, folder / "log.csv"),
        "benchmark": tables.save(benchmark.assign(choice="other") if seed % 3 else benchmark, folder / "benchmark.csv"),
    }
    return jobs.analyze_weights(tables.save(thinned(labels, rng, labels.columns[3:]), path), out=out, **inputs)


@pytest.mark.parametrize("kind", ["ladder", "flip", "sittings", "weights"])
def test_thin_data_never_crash(tmp_path, kind):
    analysed = 0
    for seed in range(12):
        try:
            analysed += bool(analyse(kind, seed, tmp_path, None if seed % 4 else tmp_path / "out")["findings"])
        except jobs.InputError as refusal:
            assert "table.csv" in str(refusal)
    assert analysed >= 3
