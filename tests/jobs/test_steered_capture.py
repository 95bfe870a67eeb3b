"""A ladder of strengths gets the dose-response analysis, in words that are true for it."""

import pytest
from workspace import Workspace

from rungway.jobs.analyses.ladder.plan import LadderPlan
from rungway.jobs.capture.steering_notes import marked


def steered(strength):
    return {"name": f"s{strength}", "rung": "fp32", "steer": {"direction": "mood", "layer": 1, "strength": strength}}


def test_a_ladder_of_strengths_has_a_trend_that_is_not_of_precision(tmp_path):
    space = Workspace(tmp_path, items=10, shard_size=64, directions={"mood": "pairs.jsonl"}, outputs=True)
    endpoints = {"M": {"measure": "mood", "trend": "up"}}
    results = space.run(rungs=["fp32", steered(1), steered(-0.5)], analysis={"endpoints": endpoints})
    assert [row["mean"] for row in results["contrasts"]] == pytest.approx([1, -0.5], abs=1e-4)
    assert results["trends"][0]["verdict"] == "dose-response"
    findings = " ".join(results["findings"])
    assert "It goes further up from s-0.5 to s1" in findings
    assert "steering moves M by construction" in findings
    assert findings.startswith("No contrast can show what a direction causes")
    assert "precision" not in findings
    assert "bits" not in findings


def test_only_the_steered_direction_from_its_layer_on_moves_by_construction():
    measures = {"mood": ["mood", 0], "mood@1": ["mood", 1], "other": ["other", 1]}
    description = {"rungs": {"s2": {"steering": steered(2)["steer"]}}, "measures": measures}
    plan = LadderPlan(rungs=["fp32", "s2"], endpoints={name: {"measure": name} for name in (*measures, "score")})
    rows = [marked({"endpoint": name, "rung": "s2", "reason": None}, description, plan) for name in plan.endpoints]
    assert [row["endpoint"] for row in rows if row.get("by_construction")] == ["mood@1"]
