"""A cell's identity holds what decides its numbers: the arguments as they arrive, and the files that are read."""

import json
import shutil
from dataclasses import replace

import pytest
from studies import Study

from rungway import jobs
from rungway.jobs.simulation import driver
from rungway.jobs.simulation.experiment import load_experiment
from rungway.jobs.simulation.model_process import ModelProcess
from rungway.jobs.simulation.trial import try_cells


def means(results):
    return {name: measure["mean"] for name, measure in results["cells"][0]["measures"].items()}


def test_a_respelling_is_refused_only_if_the_function_can_tell(tmp_path):
    code = "def simulate(rng, arms, n, rate: float): return {'x': rng.normal(next(iter(arms.values())), size=n).mean()}"
    study = Study(tmp_path, code, parameters={"arms": {"a": 1, "b": -1}, "n": 10, "rate": 1})
    study.run()
    before = study.receipts()
    for changed in ({"arms": {"b": -1, "a": 1}}, {"n": 10.0}):
        with pytest.raises(jobs.InputError, match="changed since: the spelling of the parameters"):
            study.run(parameters={"arms": {"a": 1, "b": -1}, "n": 10, "rate": 1} | changed, replications=600)
    results = study.run(parameters={"rate": 1.0, "n": 10, "arms": {"a": 1, "b": -1}})
    assert means(results)["x"] == pytest.approx(1, abs=0.06)
    assert before.items() < study.receipts().items()


SEEKING = """
import glob, os
from pathlib import Path

def total(paths):
    return sum(float(Path(path).read_text()) for path in paths)

def simulate(rng):
    return {
        "globbed": total(glob.glob("a/*.txt")),
        "deep": total((Path(__file__).parent / "b").rglob("*.txt")),
        "walked": total(os.path.join(top, name) for top, _, names in os.walk("c") for name in names),
        "optional": total(["d.txt"] if os.path.exists("d.txt") else []),
        "absent": total(["e.txt"] if Path("e.txt").is_file() else []),
        "secret": os.path.exists(".env"),
    }
"""
SOUGHT = {"a/1.txt": "1", "a/2.txt": "2", "b/x/y.txt": "4", "c/x/y": "5", "d.txt": "6"}
FOUND = {"globbed": 3, "deep": 4, "walked": 5, "optional": 6, "absent": 0, "secret": 0}


def seeking(folder):
    study = Study(folder, SEEKING, replications=5)
    for name, text in (SOUGHT | {".env": "KEY=1", "a/notes.md": "unread"}).items():
        study.write(name, text)
    return study


def test_what_a_model_seeks_beside_itself_is_shipped_and_may_not_change(tmp_path):
    study = seeking(tmp_path / "here")
    results = study.run()
    assert means(results) == FOUND
    study.write("a/notes.md", "edited")
    assert study.run() == results
    for name, named in [("a/3.txt", r"the files that match a/\*\.txt"), ("e.txt", r"the file e\.txt")]:
        study.write(name, "1")
        with pytest.raises(jobs.InputError, match=f"has changed since: {named}"):
            study.run(replications=9)
        (study.folder / name).unlink()
    study.write("d.txt", "7")
    with pytest.raises(jobs.InputError, match=r"has changed since: the file d\.txt"):
        study.run()
    assert jobs.replay(study.out, results["cells"][0]["name"], 0) == FOUND


def test_a_node_without_the_models_folder_gets_what_the_trial_found(tmp_path):
    study = seeking(tmp_path / "here")
    assert {f"code/{name}" for name in SOUGHT} <= driver.bundle(study.path).files.keys()
    experiment = load_experiment(study.path)
    experiment = replace(experiment, inputs=try_cells(experiment, experiment.spec.cells).inputs)
    task = experiment.task(experiment.spec.cells[0])
    shutil.rmtree(study.folder)
    with ModelProcess(task, experiment.shipped, "out") as process:
        assert {name: tally.mean for name, tally in process.run(task, 0, 1).outcome.measures.items()} == FOUND


def test_a_file_that_only_the_script_block_names_is_no_input(tmp_path):
    code = "def simulate(rng): return {'x': 1}\nif __name__ == '__main__': save('../table.parquet', 'own.parquet')"
    study = Study(tmp_path / "code", code)
    study.write("../table.parquet", "")
    study.write("own.parquet", "")
    assert jobs.plan(study.path)["files"] == ["study.py"]


def test_a_path_out_of_the_models_folder_is_refused(tmp_path):
    study = Study(tmp_path / "code", "import glob\ndef simulate(rng): return {'n': len(glob.glob('../data/*.csv'))}")
    study.write("../data/a.csv", "1")
    with pytest.raises(jobs.InputError, match=r"\.\./data/\*\.csv, which is outside the model's folder"):
        jobs.plan(study.path)


ABSOLUTE = """
import contextlib, os, sys, tempfile
from pathlib import Path

def simulate(rng, folder):
    sys.path.append(folder + "/lib")
    import offsets
    with tempfile.TemporaryDirectory() as own:
        Path(own, "x").write_text("1")
        assert [path.read_text() for path in Path(own).iterdir()] == ["1"]
    log = Path(folder, "log")
    log.write_text(log.read_text() + ".")
    rare = float(Path(folder, "rare").read_text()) if rng.random() < 0.02 else 0
    with contextlib.suppress(FileNotFoundError):
        rare += float(Path(folder, "optional").read_text())
    rare += Path(folder, "flag").exists()
    if not os.path.exists(folder + "/built"):
        os.system(f"touch {folder}/built")
    return {"x": float(Path(folder, "shift").read_text()) + offsets.X + rare, "n": len(os.listdir(folder + "/parts"))}
"""


def test_what_is_read_by_absolute_path_may_not_change(tmp_path):
    study = Study(tmp_path / "model", ABSOLUTE, parameters={"folder": str(tmp_path)}, replications=600)
    files = {"shift": "1", "rare": "0", "lib/offsets.py": "X = 2", "parts/a": "", "log": ""}
    for name, text in files.items():
        study.write(f"../{name}", text)
    results = study.run()
    assert means(results) == {"x": 3, "n": 1}
    for name in ("shift", "rare", "lib/offsets.py"):
        study.write(f"../{name}", files[name] + "5")
        with pytest.raises(jobs.InputError, match=f"has changed since: the file {tmp_path}/{name}\\. Restore"):
            study.run(replications=700)
        study.write(f"../{name}", files[name])
    for name in ("optional", "flag"):
        study.write(f"../{name}", "1")
        with pytest.raises(jobs.InputError, match=f"has changed since: the file {tmp_path}/{name}\\. Restore"):
            study.run(replications=700)
        (tmp_path / name).unlink()
    study.write("../parts/b", "")
    with pytest.raises(jobs.InputError, match=r"the files that match .*/parts/\*"):
        study.run()
    (tmp_path / "parts/b").unlink()
    assert means(study.run()) == means(results)


def test_what_only_another_process_seeks_must_be_listed(tmp_path):
    code = "import os\ndef simulate(rng): return {'n': int(os.popen('cat data/* 2>&- | wc -c').read())}"
    study = Study(tmp_path, code)
    study.write("data/a.csv", "1")
    study.write("notes.md", "unread")
    with pytest.raises(jobs.InputError, match=r"rest of its folder is there.*under `files`"):
        jobs.plan(study.path)
    study.configure(files=["data"])
    assert jobs.plan(study.path)["files"] == ["data/a.csv", "study.py"]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_worker_stops_at_a_file_that_c_reads_and_that_changes(tmp_path, kind):
    table = tmp_path / f"data.{kind}"
    table.write_text("1")
    code = "import os, pyarrow.csv\ndef simulate(rng, path): return {'x': os.path.getsize(path)}"
    experiment = load_experiment(Study(tmp_path, code, parameters={"path": str(table)}).path)
    task = experiment.task(experiment.spec.cells[0])
    with ModelProcess(task, experiment.shipped, "out") as process:
        process.run(task, 0, 1)
        table.write_text("12")
        with pytest.raises(Exception, match=rf"data\.{kind} is not what it was"):
            process.run(task, 1, 2)


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["*"], {"data/a.csv", "b.txt"}),
        (["**/*"], {"data/a.csv", "b.txt"}),
        (["data"], {"data/a.csv"}),
        (["**/*.json", "b.txt"], None),
        ([".env", "data/.*"], {".env", "data/.hidden"}),
        (["runs/old/results.json", "config.yaml"], {"runs/old/results.json", "config.yaml"}),
    ],
)
def test_wildcards_skip_dotfiles_run_folders_and_the_config(tmp_path, patterns, expected):
    study = Study(tmp_path, files=patterns)
    for name in (".env", ".git/config", "data/a.csv", "data/.hidden", "b.txt"):
        study.write(name, "")
    for run in ("out", "runs/old"):
        study.write(f"{run}/run.json", json.dumps({"format": 1, "kind": "simulation"}))
        study.write(f"{run}/job/progress.json", "{}")
        study.write(f"{run}/results.json", "{}")
    if expected is None:
        with pytest.raises(jobs.InputError, match="matches no file"):
            load_experiment(study.path)
    else:
        assert load_experiment(study.path).files.keys() == expected | {"study.py"}
