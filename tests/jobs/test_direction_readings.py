import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rungway.jobs.analyses.ladder.analysis import analyze_measures
from rungway.jobs.analyses.ladder.directions import Directions
from rungway.jobs.analyses.ladder.findings import standing_out
from rungway.jobs.analyses.ladder.plan import LadderPlan
from rungway.jobs.analyses.ladder.random_changes import Change, random_changes
from rungway.jobs.analyses.ladder.report import ladder_section
from rungway.jobs.analyses.ladder.vectors import Vectors
from rungway.stats.directions import matched_directions

RUNGS = ["bf16", "rtn-w8", "rtn-w4"]
ITEMS, SAMPLES = (np.char.mod("%02d", x.ravel()) for x in np.indices((30, 4)))
HIDDEN = 48
RANDOM = np.random.default_rng(0)
SPREAD = np.linspace(3, 0.3, HIDDEN)
REFERENCE = (500 + RANDOM.normal(0, SPREAD, (len(ITEMS), 2, HIDDEN))).astype(np.float32)
DIRECTION = np.eye(HIDDEN)[3]


def vectors(values, rows=slice(None)):
    return Vectors.of(ITEMS[rows], SAMPLES[rows], np.asarray(values, np.float32)[rows])


def noise(sd):
    return np.random.default_rng(1).normal(0, sd, REFERENCE.shape)


def everywhere(sd, along=None):
    """A shift of every item alike in all dimensions, which is `along` in the direction's own."""
    shift = np.random.default_rng(2).normal(0, sd, HIDDEN)
    shift[3] = sd if along is None else along
    return shift + noise(sd / 10)


def analysed(changes, endpoints=None, measures=None, float32=None, placebos=None, **plan):
    rungs = {rung: REFERENCE + change for rung, change in zip(RUNGS, [0, *changes], strict=False)}
    measures = measures or {"calm": (1, DIRECTION)}
    table = pd.concat(
        pd.DataFrame({"rung": rung, "item": ITEMS, "sample": SAMPLES, "measure": name, "value": x[:, layer] @ vector})
        for rung, x in rungs.items()
        for name, (layer, vector) in measures.items()
    )
    if float32 is not None:
        exact = vectors(REFERENCE + float32, slice(8, 40))
        float32 = vectors(REFERENCE).among(exact), exact
    placebos = {rung: [vectors(REFERENCE + x) for x in own] for rung, own in (placebos or {}).items()}
    directions = Directions(measures, {rung: vectors(x) for rung, x in rungs.items()}, float32, placebos)
    endpoints = endpoints or {name: {"measure": name} for name in measures}
    return analyze_measures(table, LadderPlan(rungs=list(rungs), endpoints=endpoints, **plan), directions=[directions])


def test_random_directions_have_the_covariance_of_the_vectors_however_they_are_cut():
    whole = matched_directions([REFERENCE], 4000, np.random.default_rng(0))
    cut = matched_directions(np.split(REFERENCE, [7, 50]), 4000, np.random.default_rng(0))
    assert cut == pytest.approx(whole, abs=1e-5)
    for layer, drawn in enumerate(whole):
        theirs = stats.multivariate_normal(cov=np.cov(REFERENCE[:, layer].T)).rvs(4000, random_state=0)
        theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)
        assert np.cov(drawn.T) == pytest.approx(np.cov(theirs.T), abs=0.007)


@pytest.mark.parametrize(("statistic", "method"), [("mean", "mean"), ("sd", "std")])
def test_the_change_along_each_random_direction_is_that_of_its_own_projections(statistic, method):
    kept = np.random.default_rng(3).permutation(len(ITEMS))[:100]
    rungs = {"a": vectors(REFERENCE), "b": vectors(REFERENCE + everywhere(0.5) + noise(1), kept)}
    counts = pd.Series(ITEMS[kept]).value_counts()
    items = tuple(sorted(counts.index[counts > 1])[2:])
    (found,) = random_changes(rungs, "a", [Change("b", 1, statistic, items)], 999, seed=4).values()
    (drawn,) = matched_directions([REFERENCE[:, 1:]], 999, np.random.default_rng([4, 0]))
    before, after = (
        pd.DataFrame(x.blocks()[0][:, 1].astype(float) @ drawn.T).groupby(x.items).agg(method) for x in rungs.values()
    )
    assert found == pytest.approx((after - before).loc[list(items)].mean().to_numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("change", "float32", "expected"),
    [
        (everywhere(0.1, along=0), None, "unchanged"),
        (everywhere(0.1), None, "generic"),
        (everywhere(0.1), everywhere(0.01), "generic"),
        (everywhere(0.1), everywhere(0.1), "rounding"),
        (everywhere(0.1, along=1), everywhere(0.01), "specific"),
        (everywhere(0.001, along=0.01), everywhere(0.1), "rounding"),
    ],
)
def test_each_reading(change, float32, expected):
    results = analysed([change], float32=float32)
    (row,) = results["contrasts"]
    assert row["reading"] == expected
    assert (row["floor"] is None) == (float32 is None)
    assert bool(standing_out(results)) == results["findings"][0].startswith("calm rose") == (expected == "specific")
    assert expected in results["findings"][0]
    assert f"<td>{expected}</td>" in ladder_section(results)


def test_a_spread_that_grows_along_the_direction_alone_is_specific():
    endpoints = {"spread": {"measure": "calm", "statistic": "sd"}}
    rows = analysed([noise(3), noise(3) * DIRECTION], endpoints)["contrasts"]
    assert [row["reading"] for row in rows] == ["generic", "specific"]


def test_a_large_family_draws_more_directions_and_is_corrected_like_p():
    measures = {f"d{axis}": (0, np.eye(HIDDEN)[axis]) for axis in range(3, 8)}
    results = analysed([everywhere(0.1), everywhere(0.1, along=1)], measures=measures, families=[list(measures)[:4]])
    rows = results["contrasts"]
    assert [row["random_directions"] for row in rows] == [1600] * 8 + [999] * 2
    assert (rows[1]["p_random"], rows[1]["p_random_holm"]) == pytest.approx((1 / 1601, 8 / 1601))


@pytest.mark.parametrize(("float32", "words"), [(0.01, "A dissociation: at rtn-w8, a moved"), (0.2, "No dissociation")])
def test_a_change_within_the_floor_is_called_no_dissociation(float32, words):
    measures = {"a": (1, DIRECTION), "b": (1, np.eye(HIDDEN)[4])}
    endpoints = {name: {"measure": name, "margin": 0.05} for name in measures}
    results = analysed([0.1 * DIRECTION + noise(0.01)], endpoints, measures, float32 * DIRECTION, pairs=[["a", "b"]])
    assert results["dissociation"][0]["verdict"] == "representational-only"
    assert results["findings"][-1].startswith(words)


def test_a_change_can_be_specific_at_a_strict_level():
    results = analysed([everywhere(0.1, along=1)], alpha=0.0005)
    assert "reads specific: none of 4,000 random directions moved as far (Holm p = 0.00025)" in results["findings"][1]


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ([0.1] * 18, "no change can pass with only 18 placebos"),
        ([0.1] * 38 + [2], "it stands out from its 39 placebos (p = 0.05)"),
        ([0.1] * 37 + [2], "it was not shown to stand out from its 38 placebos"),
    ],
)
def test_the_findings_say_what_the_placebos_can_show(sizes, words):
    assert words in analysed([DIRECTION], placebos={"rtn-w8": [DIRECTION * size for size in sizes]})["findings"][1]


def test_placebos_are_counted_on_both_sides():
    placebos = {"rtn-w8": [DIRECTION * size for size in (0.1, -2, 0.5, 3, -0.9)]}
    first, second = analysed([DIRECTION, DIRECTION], placebos=placebos)["contrasts"]
    assert (first["placebos"], first["p_placebo"], second["p_placebo"]) == (5, 3 / 6, None)


@pytest.mark.parametrize("exploratory", [False, True])
def test_the_findings_stay_within_ten_lines(exploratory):
    measures = {f"d{axis}": (axis % 2, np.eye(HIDDEN)[axis]) for axis in range(HIDDEN)}
    endpoints = {name: {"measure": name, "exploratory": exploratory} for name in measures}
    lines = analysed([everywhere(0.01), everywhere(0.1, along=2)], endpoints, measures, resamples=9999)["findings"]
    assert len(lines) == 10
    assert "d3" in lines[0]
    assert lines[1].startswith("d3 rose at rtn-w4")
    assert "specific" in lines[1]
