"""A ladder of strengths gets the dose-response analysis, in words that are true for it."""

import pytest
from workspace import Workspace

from rungway.jobs.analyses.ladder.plan import LadderPlan
from rungway.jobs.capture.steering_notes import by_construction, order_note


def steered(strength):
    return {"name": f"s{strength}", "rung": "fp32", "steer": {"direction": "mood", "layer": 1, "strength": strength}}


def test_a_ladder_of_strengths_has_a_trend_that_is_not_of_precision(tmp_path):
    space = Workspace(tmp_path, items=10, shard_size=64, directions={"mood": "pairs.jsonl"}, outputs=True)
    endpoints = {"M": {"measure": "mood", "trend": "up"}}
    results = space.run(rungs=["fp32", steered(0.5), steered(1)], analysis={"endpoints": endpoints})
    assert [row["mean"] for row in results["contrasts"]] == pytest.approx([0.5, 1], abs=1e-4)
    assert results["trends"][0]["verdict"] == "dose-response"
    findings = " ".join(results["findings"])
    assert "It goes further up from fp32 to s1" in findings
    assert "steering moves M by construction" in findings
    assert "precision" not in findings
    assert "bits" not in findings


def described(*strengths):
    rungs = {f"s{x}": {"steering": steered(x)["steer"]} for x in strengths}
    return {"rungs": {"fp32": {}, **rungs}, "measures": {"mood": ["mood", 0], "mood@1": ["mood", 1], "x": ["x", 1]}}


@pytest.mark.parametrize(("trend_rungs", "noted"), [([], True), (["s-2", "fp32", "s2"], False)])
def test_a_trend_over_strengths_that_are_out_of_order_is_noted(trend_rungs, noted):
    endpoints = {"E": {"measure": "x", "trend": "up"}}
    plan = LadderPlan(rungs=["fp32", "s-2", "s2"], endpoints=endpoints, trend_rungs=trend_rungs)
    assert bool(list(order_note(described(-2, 2), plan))) == noted


def test_only_the_steered_direction_from_its_layer_on_moves_by_construction():
    plan = LadderPlan(rungs=["fp32", "s2"], endpoints={x: {"measure": x} for x in ("mood", "mood@1", "x", "score")})
    assert by_construction(described(2), plan) == {"mood@1": ["s2"]}
