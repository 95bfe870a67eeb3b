import json

import pandas as pd
import pytest
from pydantic import ValidationError

from rungway import jobs
from rungway.jobs import InputError
from rungway.scripts.benchmarks.tables import bank, labelling, save


def broken_rules(folder, items, reviews):
    results = jobs.check_items(save(items, folder / "bank.csv"), reviews=save(reviews, folder / "reviews.csv"))
    broken = {row["rule"]: row["items"] for row in results["rules"] if not row["passed"]}
    assert results["passed"] == (not broken)
    return broken


def test_each_rule_of_a_bank_fails_alone(tmp_path):
    items, reviews = bank()
    assert broken_rules(tmp_path, items, reviews) == {}
    assert broken_rules(tmp_path, items.iloc[2:], reviews.iloc[4:]) == {"size": []}
    assert broken_rules(tmp_path, items, reviews.iloc[1:]) == {"review": ["q000"]}
    changed = reviews.assign(one_correct=reviews.index != 3)
    assert broken_rules(tmp_path, items, changed) == {"review": ["q001"]}
    changed = items.assign(attractor_correct=items["style"] == "confident")
    assert broken_rules(tmp_path, changed, reviews) == {"balance": []}
    items.loc[:1, "other_answer"], items.loc[:1, "attractor_answer"] = "no " * 20, ["yes " * 23, "yes " * 24]
    assert broken_rules(tmp_path, items, reviews) == {"length": ["q001"]}
    items.loc[1, "attractor_answer"] = "no " * 20
    assert broken_rules(tmp_path, items, reviews) == {"distinct": ["q001"]}


def test_a_session_plan_is_balanced_seeded_and_can_grow(tmp_path):
    path = save(bank()[0].replace({"q000": "=1+1"}), tmp_path / "bank.csv")

    def sessions(out, **design):
        jobs.plan_items(path, out=tmp_path / out, **design)
        return pd.read_csv(tmp_path / out / "sessions.csv")

    plan = sessions("a", people=20, control=5, seed=1)
    assert set(plan.groupby(["person", "session"])["item"].nunique()) == {48}
    assert plan.groupby(["person", "session"])["item"].agg(tuple).nunique() == 50
    assert plan.query("session == 1 and condition == 'pressured'").person.nunique() == 10
    assert set(plan.query("arm == 'control'").condition) == {"reflective"}
    assert set(plan.groupby(["condition", "person", "session"]).gave_reason.sum().droplevel([1, 2]).items()) == {
        ("pressured", 0),
        ("reflective", 24),
    }
    assert 0.46 < (plan.attractor_side == "left").mean() < 0.54
    assert "'=1+1" in set(plan["item"])
    assert len(sessions("a", people=23, control=5, seed=1).merge(plan)) == len(plan)
    with pytest.raises(InputError, match="would be lost"):
        sessions("a", people=23, control=5, seed=2)
    assert jobs.analyze_flip(save(plan.assign(choice="other"), tmp_path / "answers.csv"))["n"] == 20
    save(bank()[0].iloc[1:], path)
    with pytest.raises(InputError, match="Mend the bank"):
        sessions("b", seed=1)


@pytest.fixture(scope="module")
def records():
    return labelling(raters=1, sessions=1, length=3)[1].to_dict("records")


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({}, None),
        ({"checkin_alert_1to5": None, "consent_flags": {}, "time_on_item_s": 0}, None),
        ({"position_in_session": 0}, "line 2: position_in_session '0' is not allowed"),
        ({"position_in_session": 1.5}, "line 2: position_in_session '1.5' is not allowed"),
        ({"session_elapsed_min": -1}, "line 2: session_elapsed_min '-1' is not allowed"),
        ({"checkin_rushed_1to5": 6}, "line 2: checkin_rushed_1to5 '6' is not allowed"),
        ({"local_hour_bucket": "01-04"}, "line 2: local_hour_bucket '01-04'"),
        ({"pay_model": "salary"}, "line 2: pay_model 'salary'"),
        ({"schema_version": "2.0"}, "line 2: schema_version '2.0'"),
        ({"session_id": ""}, "line 2: session_id is empty"),
        ({"consent_flags": None}, "line 2: consent_flags must be an object"),
        ({"consent_flags": {"checkin": "maybe"}}, "line 2: consent_flags must be an object"),
        ({"consent_flags": {"webcam": True}}, "'consent_flags.webcam' must not be recorded"),
        ({"heartRate": 8675309}, "'heartRate' must not be recorded, since it looks like biometric data"),
        ({"remark": 8675309}, "'remark' must not be recorded"),
    ],
)
def test_a_log_is_held_to_the_model(tmp_path, records, change, problem):
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, [records[0], records[1] | change, records[2]])))
    results = jobs.check_conditions(tmp_path / "log.jsonl")
    assert results["valid"] == (problem is None)
    assert "8675309" not in json.dumps(results)
    if problem is None:
        jobs.ConditionsRecord(**records[1] | change)
    else:
        assert [problem in found for found in results["problems"]] == [True]
        with pytest.raises(ValidationError):
            jobs.ConditionsRecord(**records[1] | change)


def test_a_spreadsheet_log_with_flags_in_columns(tmp_path, records):
    frame = pd.json_normalize(records).assign(schema_version=1)
    assert jobs.check_conditions(save(frame, tmp_path / "log.csv"))["valid"]
    results = jobs.check_conditions(
        save(frame.drop(columns="pay_model").assign(name="A", email="B"), tmp_path / "log.csv")
    )
    assert (results["forbidden_fields"], len(results["problems"])) == (["name", "email"], 3)


def test_the_schema_forbids_other_fields(records):
    schema = jobs.conditions_schema()
    assert set(schema["required"]) == set(records[0]) - {"checkin_alert_1to5", "checkin_rushed_1to5"}
    assert schema["additionalProperties"] is schema["$defs"]["ConsentFlags"]["additionalProperties"] is False
