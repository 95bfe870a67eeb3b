"""A study through the installed command, killed in generation, in judging and in capture, on either executor."""

import json
import subprocess
import time

import psutil
import pytest
from conftest import RUNGWAY
from study_folder import StudyFolder
from workspace import stamps

KILLS = {
    "samples/study1/rtn-w4": "--in-process",
    "verdicts/study1/rtn-w4": "--workers=1",
    "activations/study1.fp32/rtn-w4": "--in-process",
}


def finished_shards(out):
    """The stamp of each receipt, and of each file that one names."""
    receipts = list((out / "job/receipts").rglob("*.json"))
    names = {name for path in receipts for name in json.loads(path.read_text())["record"]["files"]}
    names |= {str(path.relative_to(out)) for path in receipts}
    return {name: stamp for name, stamp in stamps(out).items() if name in names}


@pytest.mark.slow
def test_a_study_goes_on_from_each_kill_without_redoing_a_shard(tmp_path, rungway):
    generation = {"samples": 2, "max_tokens": 12, "shard_size": 2}
    study = StudyFolder(tmp_path, rungs=["fp32", "rtn-w4"], layers=[1], generation=generation, shard_size=6)
    command, kept = ["run", study.path, "--out", study.out], {}
    for unit, executor in KILLS.items():
        driver = psutil.Popen([RUNGWAY, *command, executor], stderr=subprocess.DEVNULL)
        while not any((study.out / "job/receipts" / unit).glob("*.json")):
            assert driver.poll() is None
            time.sleep(0.005)
        driver.kill()
        driver.wait()
        status = json.loads(rungway("status", study.out, "--json").stdout)
        stage = [x for x in status["units"] if x["name"].startswith(unit.partition("/")[0])]
        assert status["state"] == "interrupted" and any(x["done"] < x["total"] for x in stage)
        assert kept.items() <= (kept := finished_shards(study.out)).items()
    results = json.loads(rungway(*command, "--in-process", "--json").stdout)
    assert kept.items() <= finished_shards(study.out).items()
    assert len({row["endpoint"] for row in results["contrasts"]}) == 15
    ids = [sample["id"] for sample in study.lines("samples/study1/rtn-w4")]
    assert len(ids) == len(set(ids)) == 18
    rungway("verify", study.out)
