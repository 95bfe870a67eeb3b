import json
import os
import re
import shlex

import pytest

from rungway import jobs


@pytest.mark.parametrize("kind", ["ladder", "flip", "weights", "sittings", "items", "conditions"])
def test_each_example_runs_as_its_readme_says_without_torch_or_ray(rungway, tmp_path, kind):
    readme = rungway("init", kind, tmp_path).stdout.replace("\\\n", "")
    assert "simulated" in readme
    commands = [shlex.split(line) for line in re.findall(r"^    rungway (.*)", readme, re.MULTILINE)]
    traced = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = rungway(*commands[0], "--json", cwd=tmp_path, env=traced)
    assert json.loads(done.stdout, parse_constant=pytest.fail)["findings"]
    assert {"pandas", "torch", "ray"} & set(re.findall(r"\| +(\w+)[\w.]*$", done.stderr, re.MULTILINE)) == {"pandas"}
    if "--out" in commands[0]:
        assert (tmp_path / "report/results.json").read_text() == done.stdout
        assert "<svg" in (tmp_path / "report/report.html").read_text(encoding="utf-8")
    for command in commands[1:]:
        assert rungway(*command, cwd=tmp_path).stdout


def test_a_summary_prints_on_a_terminal_without_unicode(rungway, tmp_path):
    jobs.init("ladder", tmp_path)
    (tmp_path / "config.yaml").write_text("rungs: [bf16, rtn-w4]\nendpoints: {R2: {measure: distress}}")
    arguments = ["analyze", "ladder", "simulated-measures.csv", "--plan", "config.yaml"]
    done = rungway(*arguments, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert "R2 rose at rtn-w4" in done.stdout


def test_bad_input_exits_2_and_a_failed_check_exits_1(rungway, tmp_path):
    (tmp_path / "t.csv").write_text("person,item,condition,choice,label_id\na,1,calm,other,x\n")
    done = rungway("analyze", "flip", "t.csv", "--json", "--out", "out", cwd=tmp_path, code=2)
    assert (
        done.stderr == "Error: t.csv, row 2: condition 'calm' is not a known value; use one of: pressured, reflective\n"
    )
    assert (done.stdout, (tmp_path / "out").exists()) == ("", False)
    done = rungway("conditions", "check", "t.csv", "--json", cwd=tmp_path, code=1)
    assert "person" in json.loads(done.stdout)["forbidden_fields"]
