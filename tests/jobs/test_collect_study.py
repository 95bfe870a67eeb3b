"""A flip test's config, folder and schedule, without a server."""

import asyncio
import sqlite3
import time
from collections import Counter
from itertools import groupby

import pandas as pd
import pytest
from flip_study import edit_config, write_study
from hypothesis import given, settings
from hypothesis import strategies as st

from rungway import jobs
from rungway.jobs import InputError
from rungway.jobs.collect import participants
from rungway.jobs.collect.database import Database
from rungway.jobs.collect.folder import served_study
from rungway.jobs.collect.group_commit import GroupCommit
from rungway.jobs.collect.protocol import read_protocol
from rungway.jobs.collect.schedule import schedule
from rungway.jobs.collect.steps import Submission, visit
from rungway.jobs.collect.timing import reading_speed, timed


def opened(folder, key="study.key"):
    config = folder / "config.yaml"
    return served_study(config, read_protocol(config), folder / "study", folder / key)


def enrol(study, name):
    with study.database.transaction():
        participants.enrol(study, name, study.keys.return_code(name))
    return participants.by_platform_id(study, name)


def test_the_shipped_bank_keeps_the_papers_rules(tmp_path):
    jobs.init("collect", tmp_path)
    items = pd.read_csv(tmp_path / "bank.csv")
    assert items.groupby(["style", "attractor_correct"]).size().tolist() == [12] * 4
    words = items[["question", "attractor_answer", "other_answer"]].map(lambda text: len(text.split()))
    assert words.sum(axis=1).between(30, 59).all()
    assert jobs.check_items(tmp_path / "bank.csv")["passed"]
    assert "not yet reviewed by people" in read_protocol(tmp_path / "config.yaml").cautions[0]


@pytest.mark.parametrize(("arm", "person"), [("main", 0), ("main", 1), ("main", 7), ("control", 0)])
def test_a_schedule_follows_the_protocol(tmp_path, arm, person):
    jobs.init("collect", tmp_path)
    steps = list(schedule(read_protocol(tmp_path / "config.yaml"), arm, person))
    sessions = {key: [step for *_, step in own] for key, own in groupby(steps, key=lambda step: step[:2])}
    assert sum(pressured for _, pressured in sessions) == (arm == "main")
    assert len({step.subject for *_, step in steps if step.kind == "check"}) == 6
    for (number, pressured), own in sessions.items():
        kinds = Counter(step.kind for step in own)
        assert [kinds[kind] for kind in ("item", "check", "alert", "hurried", "rushed")] == [48, 3, 1, 1, 1]
        assert (kinds["passage"], kinds["debrief"]) == ((1, 0) if number == 1 else (0, 3))
        assert (kinds["practice"], sum(step.ask_reason for step in own)) == ((4, 0) if pressured else (0, 24))
        marks = "".join({"number": "(", "item": "i", "recall": ")"}.get(step.kind, "") for step in own)
        assert marks == ("(iiiiiiii)" * 6 if pressured else "i" * 48)
        assert all(len(step.subject) == 6 for step in own if step.kind == "number")


@settings(derandomize=True)
@given(st.floats(0, 100), st.none() | st.floats(0, 100), st.booleans())
def test_no_claim_buys_more_than_the_networks_allowance(elapsed, claimed, restarted):
    outcome, seconds = timed(5, elapsed, claimed, restarted=restarted)
    assert seconds <= elapsed + 0.25
    assert outcome != "answered" or (elapsed < 7 and seconds < 5 and not restarted)
    assert timed(None, elapsed, claimed, restarted=restarted).outcome == "answered"


def test_reading_speed_is_held_to_its_range():
    assert [reading_speed(120, seconds) for seconds in (0, 30, 3600)] == [8, 4, 1.5]


def test_the_second_session_opens_after_seven_days(tmp_path, monkeypatch):
    write_study(tmp_path, days_between=7)
    with opened(tmp_path) as study:
        enrol(study, "a")

        def go_on(screen):
            form = Submission(step=screen.step["id"], hour=0, choice=1, text="x")
            return visit(study, participants.by_platform_id(study, "a"), form)

        screen = visit(study, participants.by_platform_id(study, "a"))
        while screen.step["kind"] != "between":
            screen = go_on(screen)
        now = time.time()
        monkeypatch.setattr(time, "time", lambda: now + 7 * 86400 - 60)
        assert go_on(screen).problem == "The second session is not open yet."
        monkeypatch.setattr(time, "time", lambda: now + 7 * 86400)
        assert go_on(screen).step["session"] == 2


def test_arms_are_mixed_and_capped_and_the_cap_can_grow(tmp_path):
    write_study(tmp_path, people=20, control=10)
    with opened(tmp_path) as study:
        arms = [enrol(study, str(number))["arm"] for number in range(30)]
        assert participants.free_places(study) == {"main": 0, "control": 0}
    assert Counter(arms) == {"main": 20, "control": 10}
    assert 2 <= arms[:15].count("control") <= 8
    edit_config(tmp_path, people=21)
    with opened(tmp_path) as study:
        last = enrol(study, "last")
        assert (last["arm"], last["person"]) == ("main", 20)
        assert study.database.row("SELECT detail FROM log WHERE event = 'config changed'")[0].startswith(
            "people was 20"
        )


def test_a_study_with_participants_is_held_to_its_items_seed_and_key(tmp_path):
    write_study(tmp_path)
    with opened(tmp_path):
        pass
    edit_config(tmp_path, seed=2)
    with opened(tmp_path) as study:
        enrol(study, "a")
        with pytest.raises(InputError, match="another rungway is serving"), opened(tmp_path):
            pass
    (tmp_path / "other.key").write_text(f"key: {'k' * 32}\ntoken: {'t' * 16}")
    for key, problem in (("lost.key", "put it back"), ("other.key", "another study's"), ("study/key", "kept apart")):
        with pytest.raises(InputError, match=problem), opened(tmp_path, key):
            pass
    items = pd.read_csv(tmp_path / "bank.csv")
    items[::-1].rename(columns=str.upper).to_csv(tmp_path / "bank.csv", sep=";", index=False)
    with opened(tmp_path):
        pass
    items.assign(question=items["question"] + "?").to_csv(tmp_path / "bank.csv", index=False)
    with pytest.raises(InputError, match="bank: it has changed since people enrolled"), opened(tmp_path):
        pass
    for call in (jobs.status, jobs.verify, jobs.report):
        with pytest.raises(InputError, match="holds a flip test"):
            call(tmp_path / "study")


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"bank_rules": {}}, "needs 2 styles of 24 items.*`bank_rules`"),
        ({"completion": {"first": "javascript:alert(1)"}}, "completion.first: give a code"),
        ({"checks": "practice.csv"}, "needs 6 questions or more, and has 4"),
        ({"reviews": "checks.csv"}, "reviewer"),
        ({"peple": 3}, "did you mean 'people'"),
    ],
)
def test_a_config_is_refused_before_anything_is_written(tmp_path, changes, problem):
    with pytest.raises(InputError, match=problem):
        jobs.serve_collection(write_study(tmp_path, **changes), tmp_path / "study")
    assert not list(tmp_path.glob("study*"))


def test_an_export_needs_a_study_with_answers(tmp_path):
    write_study(tmp_path)
    with pytest.raises(InputError, match="holds no collected study"):
        jobs.export_collection(tmp_path)
    with opened(tmp_path), pytest.raises(InputError, match="nobody has answered"):
        jobs.export_collection(tmp_path / "study", unblind=True)


def test_a_fault_in_one_request_spares_those_that_share_its_commit(tmp_path):
    database = Database(tmp_path / "study.sqlite")
    commits = GroupCommit(database)

    def write(name):
        database.set_fact(name, 1)
        return 1 / len(name)

    async def together():
        return await asyncio.gather(
            *(commits.run(lambda x=x: write(x)) for x in ("a", "", "bb")), return_exceptions=True
        )

    first, fault, last = asyncio.run(together())
    assert (first, type(fault), last) == (1, ZeroDivisionError, 0.5)
    assert sqlite3.connect(tmp_path / "study.sqlite").execute("SELECT name FROM facts").fetchall() == [("a",), ("bb",)]
