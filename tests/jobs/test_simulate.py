"""`simulate`, with functions as a notebook defines them."""

import json
import os
import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from studies import Study

from rungway import jobs
from rungway.jobs.notebook.functions import packed
from rungway.scripts.benchmarks.testbed import RayCluster

CELL = """
import dataclasses, functools
import numpy as np

@dataclasses.dataclass
class Design:
    scale: float = 2.0

@functools.cache
def offset(n):
    return 0 if n < 1 else 0.125 + offset(n - 1)

DESIGN = Design()
WEIGHTS = np.array([1.0, 3.0])
GROUPS = {"a", "bb", "ccc", "dddd"}
UNUSED = 1

def make(shift):
    def study(rng, n, sd=1.0):
        x = rng.normal(shift, sd, n).mean() * DESIGN.scale + offset(2)
        if x > 5:
            raise ValueError("too large")
        return {"x": x * WEIGHTS.sum(), "order": sum(at * len(name) for at, name in enumerate(GROUPS))}
    return study

study = make(0.5)
"""


def defined(source=CELL, file="<cell 1>"):
    names = {"__name__": "__main__"}
    exec(compile(source, file, "exec"), names)
    return names["study"]


def test_a_closure_gives_tidy_tables_and_the_numbers_of_a_config(tmp_path):
    cases = pd.DataFrame({"n": [1, 4], "sd": [2.5, None]})
    result = jobs.simulate(defined(), cases=cases, replications=300, seed=1, keep_values=True, progress=False)
    study = Study(tmp_path, CELL, model="study.py:study", cases=[{"n": 1, "sd": 2.5}, {"n": 4}])
    for found, expected in zip(result.results["cells"], study.run()["cells"], strict=True):
        assert (found["measures"], found["failed"]) == (expected["measures"], expected["failed"])

    assert list(result.summary) == ["n", "sd", "measure", "mean", "mcse", "n_"]
    assert list(result.values) == ["n", "sd", "replication", "replication_failed", "x", "order"]
    means = result.summary.query("measure == 'x'").set_index("n")["mean"]
    assert means.tolist() == pytest.approx(result.values.groupby("n")["x"].mean().tolist())
    problem = result.problems.iloc[0]
    assert problem["count"] == result.values.query("n == 1")["replication_failed"].sum()
    with pytest.raises(jobs.WorkFailed, match="too large"):
        eval(problem["replay"])
    assert result.replay(result.results["cells"][1]["name"], 7)["x"] == result.values["x"][307]


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("UNUSED = 1", "# a comment\n\nUNUSED = 2", []),
        ("x > 5", "x > 6", ["function"]),
        ("sd=1.0", "sd=1.5", ["function"]),
        ("rng, n,", "rng, n: float,", ["function"]),
        ("make(0.5)", "make(0.6)", ["captured:shift"]),
        ("[1.0, 3.0]", "[1.0, 3.5]", ["captured:WEIGHTS"]),
        ("0.125", "0.25", ["captured:offset"]),
        ("= Design()", "= Design(3.0)", ["captured:DESIGN"]),
        ("scale: float = 2.0", "scale = property(lambda self: 3.0)", ["captured:DESIGN"]),
        ('"bb"', '"b"', ["captured:GROUPS"]),
    ],
)
def test_a_function_is_known_by_all_that_it_uses_and_nothing_else(old, new, changed):
    _, before = packed(defined(), "study")
    _, after = packed(defined(CELL.replace(old, new), "<cell 9>"), "study")
    assert [key for key in before if before[key] != after[key]] == changed


def test_a_distribution_of_scipys_does_not_change_with_the_global_generator():
    study = defined("from scipy.stats import norm\nstudy = lambda rng: {'x': norm.rvs(random_state=rng)}")
    _, before = packed(study, "study")
    np.random.random()
    assert packed(study, "study")[1] == before


def test_a_module_of_the_users_travels_as_it_is_in_memory(tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/helpers.py").write_text("SCALE = 1\ndef draw(rng):\n    return SCALE + 0 * rng.random()\n")
    monkeypatch.syspath_prepend(tmp_path)
    study = defined("import own.helpers\nstudy = lambda rng: {'x': own.helpers.draw(rng)}")
    _, before = packed(study, "study")
    sys.modules["own.helpers"].SCALE = 7
    assert packed(study, "study")[1] != before
    assert jobs.simulate(study, replications=3, progress=False).summary["mean"].tolist() == [7]


def test_the_callers_warning_filters_and_numpy_errors_hold():
    study = defined("""
import warnings, numpy as np
def study(rng):
    said = {"user": lambda: warnings.warn("shaky") or 1, "spared": lambda: warnings.warn("fine") or 1}
    return said | {"numpy": lambda: np.float64(1) / 0}
""")
    _, before = packed(study, "study")
    with warnings.catch_warnings(), np.errstate(divide="raise"):
        warnings.simplefilter("error", UserWarning)
        warnings.filterwarnings("ignore", "fine")
        assert packed(study, "study")[1] != before
        result = jobs.simulate(study, replications=3, progress=False)
    assert result.problems[["method", "type"]].values.tolist() == [["numpy", "error"], ["user", "error"]]


def test_a_file_that_c_code_reads_is_never_mixed_into_an_old_run(tmp_path):
    study = defined(f"""
import pathlib, pyarrow.parquet as pq
PATH = pathlib.Path({str(tmp_path)!r}) / "pilot.parquet"
study = lambda rng: {{"x": pq.read_table(PATH)["x"][0].as_py()}}
""")
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "pilot.parquet")
    jobs.simulate(study, replications=3, out=tmp_path / "run", progress=False)
    pd.DataFrame({"x": [2]}).to_parquet(tmp_path / "pilot.parquet")
    with pytest.raises(jobs.InputError, match=r"has changed since: the file .*pilot\.parquet"):
        jobs.simulate(study, replications=6, out=tmp_path / "run", progress=False)


def test_a_data_frame_is_known_by_its_content():
    source = "import pandas as pd\ndf = pd.DataFrame({'a': [1.0]})\ndf['b'] = 2.0\nstudy = lambda rng: df\n"
    edits = ["", "df = df.copy()", "df.loc[0, 'b'] = 3", "df.columns = ['b', 'a']", "df.index += 1"]
    digests = [packed(defined(source + edit), "study")[1] for edit in edits]
    assert [each == digests[0] for each in digests] == [True, True, False, False, False]


def test_what_methods_and_tables_of_cases_really_look_like():
    study = defined("""
import collections, numpy as np, pandas as pd, patsy
Fit = collections.namedtuple("Fit", "estimate se")
def study(rng, n, sd):
    x = rng.normal(0, sd, n)
    return {
        "formula": lambda: Fit(patsy.dmatrix("~ np.abs(x)", {"x": x})[0, 1], 1),
        "series": pd.Series({"estimate": abs(x[0]), "se": 1}),
        "mistyped": lambda: patsy.dmatrix("~ y", {"x": x}),
    }
""")
    cases = pd.DataFrame({"n": [3, None], "sd": [1, 2]}).set_index("sd")
    result = jobs.simulate(study, cases=cases, parameters={"n": 5}, replications=4, performance={}, progress=False)
    found = result.performance.query("measure == 'empirical_se'")
    assert found[["n", "sd", "n_"]].values.tolist() == [[3, 1, 4], [3, 1, 4], [5, 2, 4], [5, 2, 4]]
    assert found["value"].nunique() == 2
    assert all("name 'y' is not defined" in message for message in result.problems["message"])


KERNEL = """
import sys
from rungway.jobs import simulate
exec(compile(sys.argv[1], sys.argv[2], "exec"))
simulate(study, parameters={"n": 4}, replications=int(sys.argv[3]), shard_size=50, out="run", progress=False)
assert not {"ray", "numba", "matplotlib", "pandas", "scipy", "torch"} & set(sys.modules)
"""


def kernel(folder, source, number, replications):
    words = [sys.executable, "-c", KERNEL, source, f"/tmp/ipykernel_{number}/{number}.py", str(replications)]
    return subprocess.Popen(words, cwd=folder, env=os.environ | {"PYTHONHASHSEED": str(number)})


def receipts(folder):
    return {path: path.stat().st_mtime_ns for path in (folder / "run/job/receipts").rglob("*.json")}


def test_a_new_kernel_resumes_and_an_edit_is_refused(tmp_path):
    assert kernel(tmp_path, CELL, 1, 100).wait() == 0
    before = receipts(tmp_path)
    assert kernel(tmp_path, "\n\n" + CELL, 2, 200).wait() == 0
    assert before.items() < receipts(tmp_path).items()
    keys = {"parameters": {"n": 4}, "replications": 300, "out": tmp_path / "run"}
    with pytest.raises(jobs.InputError, match="changed since: `shift`, which the function uses"):
        jobs.simulate(defined(CELL.replace("make(0.5)", "make(1)")), **keys)
    assert len(receipts(tmp_path)) == 4
    assert jobs.report(tmp_path / "run")["cells"][0]["replications"] == 200


def test_two_processes_give_the_numbers_of_one(tmp_path, monkeypatch):
    monkeypatch.setattr("rungway.jobs.simulation.pipeline.PROCESS_SECONDS", 1e-9)
    study = defined(f"""
import os, time
def study(rng):
    open({str(tmp_path)!r} + f"/{{os.getpid()}}", "w").close()
    time.sleep(0.001)
    return {{"x": rng.normal()}}
""")
    found = []
    for workers in (1, 2):
        found.append(jobs.simulate(study, replications=120, shard_size=7, workers=workers, progress=False).results)
        used = [path.unlink() for path in list(tmp_path.iterdir())]
        assert len(used) == workers + 1  # and the trial's second
    assert found[0] == found[1]


def test_a_function_that_always_fails_shows_where():
    with pytest.raises(jobs.WorkFailed, match=r'(?s)every replication failed with n 0.*"<cell 1>".*ZeroDivisionError'):
        jobs.simulate(defined("study = lambda rng, n: {'x': 1 / n}"), grid={"n": [1, 0]}, replications=3)


def test_a_generator_of_the_notebooks_is_refused():
    study = defined(
        "import numpy as np\nown = np.random.default_rng(1)\nstudy = lambda rng: {'x': own.random() < 1e-9}"
    )
    with pytest.raises(jobs.InputError, match="a generator that it keeps"):
        jobs.simulate(study, replications=10)


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        (CELL, {"address": "auto"}, "address: it needs `out`"),
        (CELL, {"gird": {}}, "simulate: gird: unknown key; did you mean 'grid'"),
        ("import threading\nlock = threading.Lock()\nstudy = lambda rng: lock", {}, "cannot be sent to a worker"),
        ("study = lambda rng: {'estimate': 1, 'CI_lower': 0}", {"performance": {}}, "'CI_lower'; call it `low`"),
        ("study = {'x': 1}", {}, "give the function itself"),
    ],
)
def test_a_mistake_is_named(source, keys, message):
    with pytest.raises(jobs.InputError, match=message):
        jobs.simulate(defined(source), replications=10, **keys)


@pytest.mark.slow
def test_a_killed_run_and_a_cluster_give_the_bytes_of_a_plain_call(tmp_path):
    count = 20_000
    killed = kernel(tmp_path, CELL, 1, count)
    while len(receipts(tmp_path)) < 20:
        assert killed.poll() is None
        time.sleep(0.02)
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    before = receipts(tmp_path)
    assert kernel(tmp_path, CELL, 2, count).wait() == 0
    assert before.items() < receipts(tmp_path).items()

    keys = {"parameters": {"n": 4}, "replications": count, "progress": False}
    with RayCluster({}, jobs_api=False) as cluster:
        cluster.add_node()
        cluster.add_node()
        for workers in (1, 2):  # in a process of its own, since a process can use only one Ray
            given = keys | {"out": str(tmp_path / str(workers)), "address": cluster.address, "workers": workers}
            program = f"{CELL}\nfrom rungway.jobs import simulate\nsimulate(study, shard_size=700, **{given!r})"
            subprocess.run([sys.executable, "-c", program], env=os.environ | cluster.client, check=True)
    assert len({(tmp_path / out / "results.json").read_bytes() for out in ("run", "1", "2")}) == 1
    assert jobs.simulate(defined(), **keys).results == json.loads((tmp_path / "run/results.json").read_text())
