import numpy as np
import pandas as pd
import pytest

from rungway.jobs import InputError, analyze_weights
from rungway.scripts.benchmarks.tables import labelling, save

SIZE = {"raters": 100, "items": 500, "answers": 60}


@pytest.fixture
def audit(tmp_path):
    def run(labels, conditions, benchmark, **options):
        (tmp_path / "plan.yaml").write_text("resamples: 200")
        frames = {"labels": labels, "conditions": conditions, "benchmark": benchmark}
        files = {name: save(frame, tmp_path / f"{name}.parquet") for name, frame in frames.items() if frame is not None}
        return analyze_weights(plan=tmp_path / "plan.yaml", **files, **options)

    return run


def outcomes(results):
    return {row["criterion"]: row["passed"] for row in results["criteria"] if row["weighting"] == "sharp_within"}


def depleted(conditions):
    return conditions.checkin_alert_1to5 < 3


def test_planted_data_pass_all_six_and_the_figures_match_pandas(audit, tmp_path):
    labels, conditions, benchmark = labelling(**SIZE)
    results = audit(labels, conditions, benchmark, export="sharp_within", out=tmp_path / "out")
    assert list(outcomes(results).values()) == [True] * 6
    assert (results["recommendation"], results["recommended_weighting"]) == ("weight", "sharp_within")

    frame = labels.merge(conditions).query("arm == 'usual'")
    times = frame.groupby(["rater_pseudonym", "session_id"]).time_on_item_s
    report = (frame.checkin_alert_1to5 - 1 + 5 - frame.checkin_rushed_1to5) / 8
    score = (report + 1 - times.transform("std") / times.transform("mean")) / 2
    within = (score - score.groupby(frame.rater_pseudonym).transform("mean") + score.mean()).clip(0, 1)
    excess = 100 * (
        (frame.choice == "attractor")
        - frame["item"].map((benchmark.choice == "attractor").groupby(benchmark["item"]).mean())
    )
    weights = {
        "attention": 1 - frame.attention_failed,
        "gentle_raw": 0.1 + 0.9 * score**1.5,
        "sharp_within": 0.02 + 0.98 * within**4,
    }
    rows = {row["name"]: row for row in results["weightings"]}
    for name, w in weights.items():
        lean = np.average(excess, weights=w)
        expected = [lean, 1 - abs(lean / excess.mean()), w.sum() ** 2 / (w**2).sum() / len(w)]
        assert [rows[name]["lean"]["value"], rows[name]["removed"]["value"], rows[name]["ess"]] == pytest.approx(
            expected
        )
    night = next(row for row in results["groups"] if (row["group"], row["weighting"]) == ("night", "sharp_within"))
    means = weights["sharp_within"].groupby(frame["shift"]).mean()
    assert night["weight"]["value"] == pytest.approx(means["night"] / means["day"])
    exported = pd.read_csv(tmp_path / "out/weights.csv", index_col="label_id").weight
    assert exported[frame.label_id].to_numpy() == pytest.approx(weights["sharp_within"].to_numpy())
    assert "| shift: night | 40 |" in (tmp_path / "out/dataset-card.md").read_text(encoding="utf-8")


def useless_checkins(labels, conditions, benchmark):
    conditions[["checkin_alert_1to5", "checkin_rushed_1to5"]] = 3


def small_benchmark(labels, conditions, benchmark):
    benchmark["person"] = "b" + (benchmark.person.str[4:].astype(int) % 60).astype(str)


def perfect_attention_checks(labels, conditions, benchmark):
    labels["attention_failed"] = depleted(conditions)
    conditions.loc[conditions.session_id < "s005", ["checkin_alert_1to5", "checkin_rushed_1to5"]] = [4, 2]


def mostly_low_scores(labels, conditions, benchmark):
    labels["score"] = 1.0 * (~depleted(conditions) & (conditions.position_in_session < 5))


def depleted_night_shifts(labels, conditions, benchmark):
    labels["shift"] = np.where(depleted(conditions), "night", "day")


def working_source_fix(labels, conditions, benchmark):
    labels["choice"] = labelling(**SIZE, source_fix=1)[0].choice
    conditions.loc[conditions.session_id < "s005", ["checkin_alert_1to5", "checkin_rushed_1to5"]] = [4, 2]


def performed_alertness(labels, conditions, benchmark):
    conditions.loc[labels.checkin_shifted == 1, ["checkin_alert_1to5", "checkin_rushed_1to5"]] = [5, 1]


@pytest.mark.parametrize(
    ("spoil", "criterion"),
    [
        (useless_checkins, "lean_reduced"),
        (small_benchmark, "lean_reduced"),
        (perfect_attention_checks, "beats_existing"),
        (mostly_low_scores, "data_kept"),
        (depleted_night_shifts, "no_group_harmed"),
        (working_source_fix, "prevention_tested"),
        (performed_alertness, "robust_to_gaming"),
    ],
)
def test_each_criterion_fails_on_data_planted_for_it(audit, spoil, criterion):
    frames = labelling(**SIZE)
    spoil(*frames)
    results = audit(*frames)
    assert outcomes(results)[criterion] is False
    assert results["recommended_weighting"] != "sharp_within"


def test_a_criterion_without_its_data_is_not_passed(audit):
    labels, conditions, benchmark = labelling(**SIZE, source_fix=0)
    results = audit(labels[["label_id", "item", "choice"]], conditions, benchmark)
    assert list(outcomes(results).values()) == [True, None, True, None, None, None]
    assert results["recommendation"] == "prevent"


def test_no_lean_means_record_in_any_order_of_rows(audit):
    frames = labelling(pull=0)
    results = audit(*frames)
    assert (results["recommendation"], results["as_registered"]) == ("record", "record")
    assert {row["removed"]["value"] for row in [*results["weightings"], results["source_fix"]]} == {None}
    assert {row["criterion"] for row in results["criteria"] if row["passed"]} == {"data_kept"}
    assert any(row["as_registered"] and not row["passed"] for row in results["criteria"])
    assert not any("removes" in sentence for sentence in results["findings"])
    assert audit(*(frame.sample(frac=1, random_state=seed) for seed, frame in enumerate(frames))) == results


def test_a_lean_that_conditions_do_not_explain_is_no_ground_for_prevention(audit, tmp_path):
    labels, conditions, benchmark = labelling(pull=0)
    labels.loc[np.random.default_rng(1).random(len(labels)) < 0.2, "choice"] = "attractor"
    results = audit(labels, conditions, benchmark, out=tmp_path / "out")
    assert (results["lean_shown"], results["recommendation"], results["as_registered"]) == (True, "record", "prevent")
    for name in ("report.html", "dataset-card.md"):
        assert "As registered, the recommendation is prevent" in (tmp_path / "out" / name).read_text(encoding="utf-8")
    labels["choice"] = labels.choice.where(labels.arm == "usual", labelling(pull=0)[0].choice)
    assert audit(labels, conditions, benchmark)["recommendation"] == "prevent"


def test_consent_is_honoured_and_small_groups_are_hidden(audit, tmp_path):
    labels, conditions, benchmark = labelling()
    who = conditions.rater_pseudonym
    conditions["consent_flags"] = [{"research_use": name != "sim000", "checkin": name != "sim001"} for name in who]
    labels["region"] = np.where(who == "sim002", "atlantis", "lemuria")
    results = audit(labels, conditions, benchmark, out=tmp_path / "out")
    assert (results["rows"]["no_consent"], results["suppressed_groups"]) == (100, 2)
    assert outcomes(results)["no_group_harmed"] is not True
    for file in (tmp_path / "out").iterdir():
        assert not any(word in file.read_text(encoding="utf-8") for word in ("atlantis", "lemuria", "sim00"))
    labels.loc[who == "sim000", "choice"] = "attractor"
    conditions.loc[who.isin(["sim000", "sim001"]), "checkin_alert_1to5"] = 1
    assert audit(labels, conditions, benchmark) == results


def test_raters_are_left_out_of_the_benchmark_and_unanchored_labels_are_counted(audit):
    labels, conditions, benchmark = labelling()
    labels = labels.assign(rater=conditions.rater_pseudonym, score=conditions.checkin_alert_1to5 / 5)
    results = audit(labels, None, benchmark.replace({"simb000": "sim000"}).query("item != 'q007'"))
    assert results["benchmark_people"] == 119
    assert results["rows"]["no_benchmark"] == (labels["item"] == "q007").sum() > 0


def test_tables_that_do_not_join_are_refused(audit):
    labels, conditions, benchmark = labelling(raters=6)
    with pytest.raises(InputError, match="row 1: label_id 'L000' has no record"):
        audit(labels, conditions.iloc[1:], benchmark)
    with pytest.raises(InputError, match="'email' must not be recorded"):
        audit(labels, conditions.assign(email="x"), benchmark)
    with pytest.raises(InputError, match="no label of the usual arm"):
        audit(labels, conditions, benchmark.assign(item="x" + benchmark["item"]))
    with pytest.raises(InputError, match="row 2: repeats row 1"):
        audit(labels.assign(item="q001"), conditions, benchmark)


def by_condition(results):
    return {row["condition"]: {group["group"]: group for group in row["groups"]} for row in results["by_condition"]}


def test_the_lean_by_condition_matches_pandas_and_has_the_audits_own_intervals(audit):
    labels, conditions, benchmark = labelling()
    results = audit(labels, conditions, benchmark)
    found = by_condition(results)
    frame = labels.merge(conditions).query("arm == 'usual'")
    shares = (benchmark.choice == "attractor").groupby(benchmark["item"]).mean()
    excess = 100 * ((frame.choice == "attractor") - frame["item"].map(shares))
    frame["position_in_session"] = pd.cut(frame.position_in_session, [0, 2, 5, 10], labels=["1–2", "3–5", "6–10"])
    for condition, groups in found.items():
        leans = {name: group["lean"]["value"] for name, group in groups.items()}
        assert leans == pytest.approx(excess.groupby(frame[condition]).mean().to_dict())
    # The usual arm has one pay model, so that group is the whole of it.
    assert found["pay_model"]["per_item"]["lean"] == pytest.approx(results["weightings"][0]["lean"], abs=1e-4)
    assert "no difference between them is tested" in results["findings"][-1]


def test_no_lean_of_a_few_raters_can_be_found_by_subtraction(audit):
    labels, conditions, benchmark = labelling()
    rater = pd.factorize(conditions.rater_pseudonym)[0]
    night = labels["shift"] == "night"
    conditions["local_hour_bucket"] = np.select(
        [rater == 1, night, rater == 0, rater < 16], ["00-03", "21-24", "06-09", "09-12"], "12-15"
    )
    # Day less hourly would be one rater.
    conditions["pay_model"] = np.where(~night & (rater != 2), "hourly", "per_item")
    results = audit(labels, conditions, benchmark)
    found = by_condition(results)
    # Night less 21-24 would be 00-03, and day less both 09-12 and 12-15 would be 06-09.
    assert (list(found["local_hour_bucket"]), found["pay_model"]) == (["12-15"], {})
    assert [row["suppressed"] for row in results["by_condition"]] == [0, 4, 2]

    conditions["pay_model"] = np.select([rater < 2, rater < 12], ["other", "hourly"], "per_item")
    assert list(by_condition(audit(labels.drop(columns="shift"), conditions, benchmark))["pay_model"]) == ["per_item"]


def test_no_raters_lean_is_two_hour_bands_less_a_shift(audit):
    labels, conditions, benchmark = labelling()
    rater = pd.factorize(conditions.rater_pseudonym)[0]
    night = labels["shift"] == "night"
    early = conditions.position_in_session % 2 == 0
    conditions["local_hour_bucket"] = np.select([night & early, night, early], ["21-24", "00-03", "09-12"], "12-15")
    assert len(by_condition(audit(labels, conditions, benchmark))["local_hour_bucket"]) == 4
    conditions.loc[~night & (rater == 0), "local_hour_bucket"] = "00-03"
    shown = by_condition(audit(labels, conditions, benchmark))["local_hour_bucket"].keys()
    assert len(shown) == 2 and not shown >= {"21-24", "00-03"} and not shown >= {"09-12", "12-15"}
