import json
import subprocess
import sys

from click.testing import CliRunner

from rungway.cluster.bars import Bars
from rungway.scripts.cli import main

NOISY = """
import atexit, ctypes, os, sys
from rungway import jobs
from rungway.scripts.cli import main

def plan(config):
    print("from Python")
    os.system("echo from a child")
    ctypes.CDLL(None).printf(b"from C, flushed at exit")
    atexit.register(print, "from an exit handler", file=sys.__stdout__)
    return {"summary": ["é"]}

jobs.plan = plan
main(["plan", "config.yaml", "--json"])
"""
HOSTILE = "a\x1b]0;title\x07\x9b2J\r\u202eb"
SPELT = r"a\x1b]0;title\x07\x9b2J\r\u202eb"


def test_standard_output_holds_the_json_alone():
    done = subprocess.run([sys.executable, "-c", NOISY], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == {"summary": ["é"]}
    assert done.stderr.count("from ") == 4


def test_escapes_are_spelt_out_in_summaries_errors_and_progress(tmp_path, monkeypatch, capsys):
    for name in ("signal.signal", "gc.set_threshold"):  # the command sets these for its whole process
        monkeypatch.setattr(name, lambda *_: None)
    monkeypatch.setattr("rungway.jobs.plan", lambda _: {"summary": [HOSTILE, "é\tb"]}, raising=False)
    assert CliRunner().invoke(main, ["plan", "x"]).stdout == f"{SPELT}\né\tb\n"
    (tmp_path / "plan.yaml").write_text(f"{json.dumps(HOSTILE)}: 1")
    assert SPELT in CliRunner().invoke(main, ["analyze", "flip", "t.csv", "--plan", str(tmp_path / "plan.yaml")]).stderr
    with Bars(shown=True) as bars:
        bars.count(HOSTILE, "unit", 0, 1)
        bars.say(HOSTILE)
    assert capsys.readouterr().err.count(SPELT) == 2
