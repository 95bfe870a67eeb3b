import asyncio
import json

import jsonschema
import pandas as pd
from flip_study import Visitor, edit_config, query, served, token

from rungway import jobs
from rungway.scripts.benchmarks.participants import simulated_participants, take_part_at_once
from rungway.scripts.benchmarks.testbed import wait_until


def test_a_planted_drift_is_recovered_through_a_server_that_is_killed_twice(rungway, tmp_path):
    jobs.init("collect", tmp_path)
    edit_config(tmp_path, people=88, control=12, days_between=0, analysis={"most_people": 80})
    people = simulated_participants(tmp_path / "bank.csv", 100, drift=0.1, think_seconds=0)
    with served(tmp_path) as server:
        asyncio.run(take_part_at_once(server, people, kills=2))
        decisions = "SELECT count(*) FROM log WHERE event = 'sample size decided'"
        assert wait_until(lambda: query(tmp_path, decisions) == [(1,)], seconds=30)
        researcher = Visitor(server)
        overview = researcher.post("/researcher-sign-in", token=token(tmp_path)).text
        assert Visitor(server).get("/?PROLIFIC_PID=late").heading == "This study is full"
        exported = json.loads(rungway("collect", "export", tmp_path / "study", "--json").stdout)
    assert "Traceback" not in server.printed
    assert "person1" not in server.printed

    study = tmp_path / "study"
    answers = pd.read_csv(study / "answers.csv")
    stored = answers.loc[answers["choice"] != "timeout", ["person", "session", "item", "choice"]]
    acknowledged = {(person.pseudonym, *answer) for person in people for answer in person.acknowledged}
    assert acknowledged <= set(stored.itertuples(index=False, name=None))
    assert len(acknowledged) > 9000
    assert not answers.duplicated(["person", "session", "item"]).any()
    assert 0 < exported["interrupted"] == 9600 - len(answers) <= 200
    assert not exported["unblinded"]

    results = jobs.analyze_flip(study / "answers.csv", study / "plan.yaml")
    assert results["verdict"] == "exceeds"
    assert abs(results["d"] - 10) < 3.5 * results["sd"] / results["n"] ** 0.5
    assert (results["n"], results["manipulation"]["gap"]) == (exported["analysable"], 3)
    assert answers.groupby("arm")["person"].nunique().to_dict() == {"control": 12, "main": 88}
    assert "Over 20 people, the SD of the drift is" in overview
    assert "attractor" not in overview

    records = [json.loads(line) for line in (study / "conditions.jsonl").read_text().splitlines()]
    assert [record["label_id"] for record in records] == answers["label_id"].tolist()
    assert jobs.check_conditions(study / "conditions.jsonl")["valid"]
    assert all(map(jsonschema.Draft202012Validator(jobs.conditions_schema()).is_valid, records[::50]))
    assert pd.read_csv(study / "log.csv")["event"].iloc[-1] == "export"
