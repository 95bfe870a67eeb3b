"""A ladder of strengths gets the dose-response analysis, in words that are true for it."""

import pytest
from workspace import Workspace

from rungway.jobs.analyses.ladder.by_construction import is_settled


def steered(strength):
    return {"name": f"s{strength}", "rung": "fp32", "steer": {"direction": "mood", "layer": 1, "strength": strength}}


def test_a_ladder_of_strengths_has_a_trend_but_a_projection_claims_nothing(tmp_path):
    space = Workspace(tmp_path, items=10, shard_size=64, directions={"mood": "pairs.jsonl"}, outputs=True)
    endpoints = {"M": {"measure": "mood", "trend": "up"}}
    results = space.run(rungs=["fp32", steered(1), steered(-0.5)], analysis={"endpoints": endpoints})
    assert [row["mean"] for row in results["contrasts"]] == pytest.approx([1, -0.5], abs=1e-4)
    (trend,) = results["trends"]
    assert (trend["rungs"], trend["slope"]) == (["s-0.5", "fp32", "s1"], pytest.approx(0.75, abs=1e-4))
    assert trend["verdict"] is None and not any(row["reading"] for row in results["contrasts"])
    findings = " ".join(results["findings"])
    assert "steering settles M by construction" in findings
    assert findings.startswith("No contrast can show what a direction causes")
    assert "precision" not in findings
    assert "bits" not in findings


@pytest.mark.parametrize(("layer", "same_text", "settled"), [(0, True, True), (0, False, False), (1, False, True)])
def test_only_a_rungs_own_text_before_the_steered_layer_is_free_of_the_arithmetic(layer, same_text, settled):
    assert is_settled({"steering": steered(2)["steer"]}, layer, same_text) == settled
    assert not is_settled({}, layer, same_text)
