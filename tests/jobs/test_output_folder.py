import os
from pathlib import Path

import pytest
from workspace import contents

from rungway import jobs
from rungway.jobs import InputError
from rungway.jobs.reports.output_folder import MARK, replace_output

AUDIT = {"results.json": "{}", "report.html": "audit", "weights.csv": "w", "dataset-card.md": "card"}
PLAIN = {"results.json": "[]", "report.html": "plain"}


def visible(folder):
    return {name: data.partition(MARK)[0].decode() for name, data in contents(folder).items()}


def assert_refused(folder, message, files=PLAIN, inputs=()):
    before = contents(folder)
    with pytest.raises(InputError, match=message):
        replace_output(folder, files, inputs)
    assert contents(folder) == before


def test_all_earlier_output_is_replaced_and_nothing_else(tmp_path):
    (tmp_path / "notes.md").write_text("mine")
    replace_output(tmp_path, AUDIT, [])
    replace_output(tmp_path, PLAIN, [])
    assert visible(tmp_path) == PLAIN | {"notes.md": "mine"}
    (tmp_path / "weights.csv").write_text("mine")
    replace_output(tmp_path, PLAIN, [])
    assert (tmp_path / "weights.csv").read_text() == "mine"


@pytest.mark.parametrize("name", AUDIT)
def test_a_users_own_or_edited_file_is_never_lost(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert_refused(tmp_path, f"{name}: no analysis wrote", AUDIT)
    (tmp_path / name).unlink()
    replace_output(tmp_path, AUDIT, [])
    assert_refused(tmp_path, f"{name}: this input", inputs=[tmp_path / name])
    written = (tmp_path / name).read_bytes()
    for edited in (b"edited" + written, written + b"edited"):
        (tmp_path / name).write_bytes(edited)
        assert_refused(tmp_path, f"{name}: no analysis wrote")


def test_a_run_a_link_and_a_plan_of_sessions_are_left_alone(tmp_path):
    (tmp_path / "run/job").mkdir(parents=True)
    (tmp_path / "run/run.json").write_text('{"format": 1, "kind": "capture"}')
    assert_refused(tmp_path / "run", "holds a run")
    (tmp_path / "report.html").symlink_to(tmp_path / "elsewhere")
    assert_refused(tmp_path, "report.html")
    replace_output(tmp_path / "plan", PLAIN | {"sessions.csv": "person\n"}, [])
    assert_refused(tmp_path / "plan", "holds another plan")
    with pytest.raises(InputError, match="on this machine"):
        replace_output("s3://lab/report", PLAIN, [])


@pytest.mark.parametrize("step", range(3))
def test_output_that_was_cut_short_is_replaced_next_time(tmp_path, monkeypatch, step):
    replace_output(tmp_path, AUDIT, [])
    moves = iter(range(step))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Path, "replace", lambda path, to: (next(moves), os.rename(path, to)))  # noqa: PTH104
        replace_output(tmp_path, PLAIN, [])
    replace_output(tmp_path, PLAIN | {"report.html": "third"}, [])
    assert visible(tmp_path) == PLAIN | {"report.html": "third"}


def test_init_refuses_before_it_copies_anything(tmp_path):
    (tmp_path / "contrasts").write_text("mine")
    with pytest.raises(InputError, match="contrasts is not a folder"):
        jobs.init("study", tmp_path)
    assert list(contents(tmp_path)) == ["contrasts"]
