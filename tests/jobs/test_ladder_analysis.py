import re

import pandas as pd
import pytest
import yaml
from scipy import stats

from rungway.jobs import InputError, analyze_ladder
from rungway.jobs.analyses.ladder.analysis import analyze_measures
from rungway.jobs.analyses.ladder.findings import findings
from rungway.jobs.analyses.ladder.plan import LadderPlan
from rungway.jobs.analyses.ladder.report import ladder_section
from rungway.jobs.reports.result import to_json
from rungway.scripts.benchmarks.tables import RUNGS, ladder, save

ENDPOINTS = {
    "R2": {"measure": "distress", "trend": "up", "margin": 0.4},
    "R3": {"measure": "distress", "statistic": "sd", "trend": "up"},
    "B2": {"measure": "frustration", "trend": "down", "margin": 0.4},
}
PLAN = {"rungs": RUNGS, "degraded": ["rtn-w3"], "endpoints": ENDPOINTS, "pairs": [["R2", "B2"]]}


def plan(**changes):
    return LadderPlan.model_validate(PLAN | changes)


def from_files(folder, frame, out=None, **changes):
    (folder / "plan.yaml").write_text(yaml.safe_dump(PLAN | changes, sort_keys=False))
    return analyze_ladder(save(frame, folder / "m.csv"), folder / "plan.yaml", out=out)


def test_the_item_is_the_unit_and_each_test_uses_the_items_that_its_rungs_have():
    frame = ladder().sample(frac=0.9, random_state=0).query("not (item == 'q003' and rung == 'rtn-w8')")
    results = analyze_measures(frame, plan())
    for row in results["contrasts"]:
        endpoint = ENDPOINTS[row["endpoint"]]
        statistic = {"mean": "mean", "sd": "std"}[endpoint.get("statistic", "mean")]
        items = frame[frame.measure == endpoint["measure"]].pivot_table("value", "item", "rung", statistic)
        deltas = (items[row["rung"]] - items["bf16"]).dropna()
        expected = (len(deltas), deltas.mean(), *stats.ttest_1samp(deltas, 0).confidence_interval())
        assert (row["n"], row["mean"], row["ci_low"], row["ci_high"]) == pytest.approx(expected)
        assert row["size"] == pytest.approx(deltas.mean() / items["bf16"][deltas.index].std())
        assert row["confirmatory"] == (row["p_holm"] is not None) == (row["rung"] != "rtn-w3")
    assert results["trends"][0]["n"] == 19
    assert [row["as_registered"] for row in results["dissociation"]] == ["representational-only"] * 2
    assert any("R2: 1 of 20 items missing" in note for note in results["notes"])


def test_the_headline_says_when_no_change_of_any_size_could_pass():
    frame = ladder(shift=50)
    assert "rose from" in analyze_measures(frame, plan(resamples=240))["findings"][0]
    assert "more `resamples`, such as 240" in analyze_measures(frame, plan(resamples=99))["findings"][0]
    assert "7 items are too few" in analyze_measures(frame.query("item < 'q007'"), plan())["findings"][0]


def test_the_headline_of_an_amended_plan_calls_nothing_planned():
    results = analyze_measures(ladder(shift=5), plan())
    assert "Of 6 planned contrasts" in results["findings"][0]
    assert "Of 6 contrasts of an amended plan" in findings(results | {"amendments": [{"changes": ["any"]}]})[0]


def test_endpoints_that_lack_as_many_items_share_a_note():
    (note,) = analyze_measures(ladder().query("not (item == 'q003' and rung == 'rtn-w8')"), plan())["notes"]
    assert note.startswith("R2, R3 and B2: 1 of 20 items missing")


def test_the_findings_from_a_runs_table_say_that_they_lack_its_readings(tmp_path):
    alone = from_files(tmp_path, ladder())["findings"]
    (tmp_path / "run.json").touch()
    first, *rest = analyze_ladder(save(ladder(), tmp_path / "measures.csv"), tmp_path / "plan.yaml")["findings"]
    assert "may be generic or rounding" in first and rest == alone


def test_the_findings_qualify_what_the_plan_makes_special():
    endpoints = {
        "R2": ENDPOINTS["R2"] | {"margin": 100, "all_rungs": True},
        "B2": ENDPOINTS["B2"] | {"margin": 10_000},
    }
    text = " ".join(analyze_measures(ladder(shift=5), plan(endpoints=endpoints, trend_rungs=RUNGS))["findings"])
    assert "further up from bf16 to rtn-w4 (Holm p < " in text
    assert "SD, within its margin) while B2 stayed" in text
    assert "reported apart except in R2: rtn-w3" in text


def test_row_order_and_other_endpoints_change_no_p():
    frame = ladder(shift=0.1)
    results = analyze_measures(frame, plan())
    assert analyze_measures(frame.sample(frac=1, random_state=1), plan()) == results
    alone = analyze_measures(frame, plan(endpoints={"B2": ENDPOINTS["B2"]}, pairs=[]))
    for own, among_others in zip(alone["contrasts"], results["contrasts"][-3:], strict=True):
        assert own | {"p_overall": None} == among_others | {"p_overall": None}


def test_a_file_gives_what_the_frame_gives_in_any_letter_case(tmp_path):
    frame = ladder()
    assert from_files(tmp_path, frame.assign(rung=frame.rung.str.upper())) == analyze_measures(frame, plan())


def test_what_cannot_be_measured_keeps_its_rows_with_a_reason():
    frame = ladder(samples=1).replace({"frustration": "frustrated"})
    results = analyze_measures(frame, plan(degraded=["rtn-w4", "rtn-w3"]))
    assert len(results["contrasts"]) == 9
    assert "NaN" not in to_json(results)
    assert "needs 2 samples" in results["contrasts"][3]["reason"]
    assert "did you mean 'frustrated'" in results["contrasts"][6]["reason"]
    assert (results["trends"][0]["p"], results["dissociation"][0]["verdict"]) == (None, None)
    assert "needs 3 rungs" in results["trends"][0]["reason"]
    assert "Not analysed: 80 rows" in ladder_section(results)


def test_trend_rungs_state_a_dose_that_names_do_not():
    names = ["full", "Q8", "Q4", "Q3"]
    frame = ladder().replace(dict(zip(RUNGS, names, strict=True)))
    assert analyze_measures(frame, plan(rungs=names, degraded=[]))["trends"][0]["p"] is None
    stated = analyze_measures(frame, plan(rungs=names, degraded=[], trend_rungs=names[:3]))
    assert stated["trends"][0]["L"] == analyze_measures(ladder(), plan())["trends"][0]["L"]


def test_an_exploratory_analysis_makes_no_claim():
    results = analyze_measures(ladder(), plan(), confirmatory=False)
    assert {(row["confirmatory"], row["p_holm"]) for row in results["contrasts"]} == {(False, None)}
    assert results["trends"] == results["dissociation"] == []


def test_an_identical_rung_is_pointed_out_and_not_called_equivalent():
    reference = ladder().query("rung == 'bf16'")
    results = analyze_measures(
        pd.concat([reference, reference.assign(rung="rtn-w8")]), plan(rungs=RUNGS[:2], degraded=[])
    )
    assert {(row["p"], row["equivalent"]) for row in results["contrasts"]} == {(1, None)}
    assert "rtn-w8 equals bf16" in results["notes"][-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"degraded": ["bf16"]}, "is the reference"),
        ({"degraded": ["rtn_w3"]}, r"line \d+: degraded: .*did you mean 'rtn-w3'"),
        ({"families": [["R2", "R3"], ["R2"]]}, "listed twice"),
        ({"pairs": [["R3", "B2"]]}, "'R3' needs a margin"),
        ({"rungs": [*RUNGS, "rtn-w2"]}, "no row has the plan's rung 'rtn-w2'"),
    ],
)
def test_a_plan_that_does_not_fit_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        from_files(tmp_path, ladder(), **changes)


def test_a_frame_with_a_missing_or_repeated_value_is_refused():
    frame = ladder()
    with pytest.raises(InputError, match="not a finite"):
        analyze_measures(frame.assign(value=frame.value.mask(frame.index == 5)), plan())
    with pytest.raises(InputError, match="given twice"):
        analyze_measures(pd.concat([frame, frame.head(1)]), plan())


def test_the_report_is_repeatable_and_self_contained_and_names_stay_text(tmp_path):
    name = r"<script>$\bad{$ 中"
    for out in "ab":
        from_files(tmp_path, ladder(), tmp_path / out, endpoints={name: ENDPOINTS["R2"]}, pairs=[])
    page = (tmp_path / "a/report.html").read_text(encoding="utf-8")
    assert page == (tmp_path / "b/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "http" not in page.replace("http-equiv", "")
    assert len(re.findall(r"<text[^>]*>&lt;script&gt;\$\\bad\{\$ 中", page)) == 2
    assert "&lt; 10⁻⁴" in page


def test_one_sample_of_each_item_needs_no_sample_column(tmp_path):
    frame = ladder(samples=1)
    expected = from_files(tmp_path, frame)["contrasts"]
    assert from_files(tmp_path, frame.drop(columns="sample"))["contrasts"] == expected
    with pytest.raises(InputError, match="number the samples in a column `sample`"):
        from_files(tmp_path, ladder(samples=2).drop(columns="sample"))


def test_a_plan_none_of_whose_measures_is_in_the_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="no row has the plan's measure 'distres'; did you mean 'distress'"):
        from_files(tmp_path, ladder(), endpoints={"R2": {"measure": "distres"}}, pairs=[])
