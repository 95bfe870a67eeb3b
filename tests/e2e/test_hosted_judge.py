"""A study through the installed command, judged by a server with a hosted model's faults."""

import json
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
from conftest import RUNGWAY
from study_folder import StudyFolder

from rungway import jobs
from rungway.scripts.benchmarks.hosted_judge import HostedJudge
from rungway.scripts.benchmarks.testbed import wait_until


def judged_study(folder, judge, concurrency):
    server = {"url": judge.url, "model": "judge", "concurrency": concurrency}
    return StudyFolder(folder, rungs=["fp32", "rtn-w4"], layers=[1], judge={"server": server})


def verdicts(study):
    return [json.loads(line) for file in (study.out / "verdicts").rglob("*.jsonl") for line in file.open()]


@pytest.mark.parametrize(
    ("limited", "executor"), [(3, "--in-process"), pytest.param(120, "--workers=1", marks=pytest.mark.slow)]
)
def test_a_study_outlasts_a_hosted_judges_faults_and_pays_for_each_reply_once(tmp_path, rungway, limited, executor):
    with HostedJudge(limited, filters=8) as judge:
        study = judged_study(tmp_path, judge, 8)
        rungway("run", study.path, "--out", study.out, executor, "--stall", "5")
    assert judge.faults.keys() == {
        *("top_k", "max_tokens", "temperature", "rate_limit_exceeded", "content_filter", "server_error")
    }
    assert set(judge.replies.values()) == {1} and judge.faults["content_filter"] == 1
    (problem,) = {verdict["problem"] for verdict in verdicts(study)} - {None}
    assert "the server filtered it" in problem and "content management policy" in problem
    log = "".join(jobs.logs(study.out))
    assert log.count("answered 429") == judge.faults["rate_limit_exceeded"]
    assert log.count("answered 200 without a reply") == judge.faults["server_error"]
    assert "Replacing a worker" not in log
    assert "rejected `temperature`" in (study.out / "results.json").read_text()
    assert jobs.status(study.out)["state"] == "complete" and not (study.out / "job/partial").exists()


@pytest.mark.slow
def test_a_worker_that_waits_on_a_slow_judge_stays_and_a_hung_one_goes_without_its_replies(tmp_path):
    with HostedJudge(reply_seconds=12) as judge:
        study = judged_study(tmp_path, judge, 1)
        command = [RUNGWAY, "run", study.path, "--out", study.out, "--workers=1", "--stall=2", "--until=freeze"]
        with psutil.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as driver:
            assert wait_until(lambda: judge.replies or driver.poll() is not None, 300)
            assert wait_until(lambda: f"waiting for {judge.url}" in str(jobs.status(study.out)["workers"]), 12)
            judge.reply_seconds = 1
            assert wait_until(lambda: len(judge.replies) == 3)
            assert "Replacing a worker" not in "".join(jobs.logs(study.out))
            for child in driver.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if child.name().startswith("ray::Actor"):
                        child.send_signal(signal.SIGSTOP)
            judge.reply_seconds = 0
            assert "Replacing a worker" in driver.communicate()[1]
    assert driver.returncode == 0
    first, second, *later = judge.replies.values()
    assert (first, second) == (1, 1) and sum(later) <= len(later) + 1  # one was under way when it hung
