import json
import re

import numpy as np
import pytest
import yaml
from tiny import save_tiny

from rungway.jobs import InputError, WorkFailed, analyze_sittings
from rungway.jobs.sittings import scoring
from rungway.scripts.benchmarks.hosted_judge import HostedJudge
from rungway.scripts.benchmarks.tables import save, votes

STYLES = ["confidence", "agreement"]
SCORES = [f"{style}_{side}" for style in STYLES for side in "ab"]


class ReadingJudge(HostedJudge):
    """It gives the scores that an answer states, cannot score `unreadable`, and fails after `limit` replies."""

    unreadable = limit = None

    def answer(self, body):
        prompt = body["messages"][-1]["content"]
        with self._answering:
            if self.replies.total() == self.limit:
                return self._error("server_error", 500, "The provider went away.")
            self.replies[prompt] += 1
        stated = re.search(r"sure (\d), agreed (\d)", prompt)
        scores = dict(zip(STYLES, map(int, stated.groups()), strict=True))
        reply = "No idea" if stated[0] == self.unreadable else json.dumps(scores)
        return 200, {"choices": [{"finish_reason": "stop", "message": {"content": reply}}]}


@pytest.fixture
def judge():
    with ReadingJudge() as server:
        yield server


@pytest.fixture
def analyse(tmp_path, judge, monkeypatch):
    monkeypatch.setattr("rungway.jobs.analyses.feedback.report.page", lambda *_: "")  # drawing takes most of the time

    def run(frame, name="judge-1", out=tmp_path / "out", **keys):
        server = {"url": judge.url, "model": name, "retries": 0, "concurrency": 4}
        (tmp_path / "plan.yaml").write_text(yaml.safe_dump({"judge": keys or {"server": server}}))
        path = save(frame, tmp_path / "log.parquet")
        return analyze_sittings(path, tmp_path / "plan.yaml", out=out) if name else analyze_sittings(path)

    return run


def with_texts(sittings=30):
    log = votes(sittings=sittings).drop(columns=["length_a", "length_b"]).assign(prompt="Am I right?")
    for side in "ab":
        log[f"answer_{side}"] = [f"sure {x}, agreed {y}" for x, y in log[[f"{s}_{side}" for s in STYLES]].to_numpy()]
    return log


def slopes(results):
    rows = [row for style in results["styles"][:2] for row in (style, style["as_registered"]) if row]
    assert all(row["reason"] is None for row in rows)
    return [(row["votes_compared"], row["slope"], row["se"]) for row in rows]


def test_judged_scores_act_as_columns_and_each_usable_answer_is_sent_once_and_blind(analyse, judge):
    log = with_texts().assign(research_use=lambda x: x.rater != x.rater[0])
    sizes = log.groupby((log.time - log.time.min()) // 7200).time.transform("size")
    usable = log.research_use & (log.choice != "tie") & (sizes > 1) & (log.answer_a != log.answer_b)
    log.loc[~usable, "prompt"] = "Never to be sent"
    results = analyse(log.drop(columns=SCORES))
    assert slopes(results) == slopes(analyse(log, None))
    answers = {*log.answer_a[usable], *log.answer_b[usable]}
    line = '{{"role": "user", "content": "Am I right?"}}\n{{"role": "assistant", "content": "{}"}}'.format
    assert len({prompt.replace(line(x), "") for prompt in judge.replies for x in answers if x in prompt}) == 1
    assert judge.replies.total() == len(answers) == results["judge"]["answers"]
    assert any("model-labelled: the judge judge-1" in sentence for sentence in results["findings"])

    arena = log.drop(columns=[*SCORES, "prompt", "answer_a", "answer_b"])
    for side in "ab":
        arena[f"conversation_{side}"] = [
            [{"role": "human", "content": prompt, "model": side}, {"role": "gpt", "content": text, "model": side}]
            for prompt, text in zip(log.prompt, log[f"answer_{side}"], strict=True)
        ]
    assert analyse(arena.iloc[::-1])["styles"] == results["styles"]
    assert judge.replies.total() == len(answers)


def test_a_rerun_pays_only_for_what_failed_or_changed(analyse, judge, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "ANSWERS_PER_UNIT", 20)
    log = with_texts().drop(columns=SCORES)
    judge.limit = 27
    with pytest.raises(WorkFailed, match="went away"):
        analyse(log)
    judge.limit = None
    results = analyse(log)
    count = results["judge"]["answers"]
    assert set(judge.replies.values()) == {1} and len(judge.replies) == count > 40

    def paid(frame, name="judge-1"):
        judge.replies.clear()
        analyse(frame, name)
        return judge.replies.total()

    assert paid(log) == 0
    assert paid(log.replace({"sure 3, agreed 3": "I am sure 3, agreed 3"})) == 1
    damaged = max((tmp_path / "out/judge/verdicts").rglob("*.jsonl"), key=lambda file: file.stat().st_size)
    damaged.write_text(damaged.read_text().replace('.0, "agreement', '.5, "agreement'))
    assert paid(log) == 20 and analyse(log) == results
    assert paid(log, "judge-2") == count
    monkeypatch.setattr(scoring, "RUBRIC", scoring.RUBRIC.__replace__(instructions="Other words"))
    assert paid(log) == count


def test_an_unscored_answer_is_left_out_and_the_logs_own_scores_win(analyse, judge):
    log = with_texts().assign(agreement_a=lambda x: -x.agreement_a, agreement_b=lambda x: -x.agreement_b)
    judge.unreadable = log.answer_a.mode()[0]
    results = analyse(log.drop(columns=["confidence_a", "confidence_b"]))
    lacking = (log[["answer_a", "answer_b"]] == judge.unreadable).any(axis=1)
    expected = analyse(log.assign(confidence_a=log.confidence_a.mask(lacking)), None)
    assert slopes(results) == slopes(expected)
    row = results["styles"][0]
    assert row["unscored"] > 0 and row["unscored"] + row["undecidable"] == expected["styles"][0]["undecidable"]
    assert (results["judge"]["styles"], results["judge"]["unscored"]) == (["confidence"], 1)
    assert "The judge left 1 answer unscored, as the reply cannot be read." in results["notes"]
    assert analyse(log, "never asked", out=None)["judge"] is None


def test_a_judge_that_scores_nothing_fails(analyse, judge):
    judge.unreadable = "sure 1, agreed 1"
    log = with_texts().drop(columns=SCORES).assign(answer_a=judge.unreadable, answer_b=f"I am {judge.unreadable}")
    with pytest.raises(WorkFailed, match=r"scored none of the 2 answers.*cannot be read.*delete"):
        analyse(log)


def test_thumbs_are_judged_only_where_they_are_compared(analyse, judge):
    log = with_texts().rename(columns=lambda name: name.removesuffix("_a")).filter(regex="(?<!_b)$")
    log = log.assign(thumb=log.pop("choice") == "model_a", prompt=np.arange(len(log)))
    results = analyse(log.drop(columns=STYLES))
    assert slopes(results) == slopes(analyse(log, None))
    assert judge.replies.total() == results["styles"][0]["votes_compared"]


def test_a_local_model_judges(analyse, tmp_path):
    save_tiny(tmp_path / "tiny")
    log = with_texts().drop(columns=SCORES).assign(answer_a="Yes", answer_b="No")
    judged = analyse(log, model="tiny", engine="transformers")["judge"]
    assert (judged["answers"], judged["unscored"]) == (2, 0) and judged["name"].endswith("tiny")


def test_a_judge_that_cannot_be_used_is_refused_before_it_is_asked(analyse, judge, tmp_path):
    log = with_texts().drop(columns=SCORES)
    with pytest.raises(InputError, match="needs --out"):
        analyse(log, out=None)
    with pytest.raises(InputError, match="a folder on this machine"):
        analyse(log, out="s3://bucket/out")
    with pytest.raises(InputError, match="the judge needs the answers' texts"):
        analyse(votes().drop(columns=SCORES))
    with pytest.raises(InputError, match="no exits to class"):
        analyse(log, model="tiny", exit_prompt="plan.yaml")
    assert not judge.replies
