"""A model's only randomness comes from its `rng`."""

import random
import textwrap
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Lasso
from studies import Study

from rungway import jobs
from rungway.jobs.simulation.model_process import ModelProcess
from rungway.sim.streams import generators, stream_key
from rungway.sim.task import CellTask
from rungway.sim.user_model.randomness import NotReproducible

CASE = Path(__file__).parents[3] / "shared/cases/simulation-reseeds/config.yaml"
HEAD = """
import functools, itertools, multiprocessing, os, random
import numpy as np
from numpy.random import seed

KEPT = {"inside": np.random.default_rng(1)}
OWN = random.Random(1)
COUNTER = itertools.count()
population = functools.cache(np.random.rand)

def draw():
    return np.random.normal()

def in_a_fork(function):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function)

def simulate(rng, case):
    return {"x": globals()[case](rng)}
"""
STRAY = {
    "one_seed": ("seed(42); return np.random.normal()", "same seed in every replication"),
    "one_seed_uneven_draws": ("seed(42); return np.random.normal(size=rng.integers(1, 2000)).mean()", "same seed"),
    "one_seed_after_a_good_one": (
        "seed(rng.integers(2**32)); np.random.rand(); seed(0); return np.random.rand()",
        "same",
    ),
    "one_python_seed": ("random.seed(1); return random.random() + rng.random()", "`random` the same seed"),
    "no_seed": ("seed(); return np.random.rand() > 2", "global generator of np.random"),
    "rare": ("return rng.random() < 0.01 and np.random.rand() > 2", "global generator of np.random"),
    "rare_in_python": ("return rng.random() < 0.01 and random.random() > 2", "Python's `random`"),
    "before_seeding": ("x = np.random.rand() > 2; seed(rng.integers(2**32)); return x", "global generator"),
    "mostly_seeded": ("rng.random() < 0.01 or seed(rng.integers(2**32)); return np.random.rand() > 2", "global"),
    "rare_new_generator": ("return rng.random() < 0.01 and np.random.default_rng().random() > 2", "without a seed"),
    "rare_random_state": ("return rng.random() < 0.01 and np.random.RandomState().rand()", "'x' changed"),
    "instead_of_rng": ("rng = np.random.default_rng(42); return rng.random()", "never uses `rng`"),
    "rare_kept": ("return rng.random() < 0.01 and KEPT['inside'].random() > 2", "keeps in `KEPT`"),
    "once_and_kept": ("return rng.random() < 0.01 and population() > 2", "global"),
    "counted_seeds": ("seed(next(COUNTER)); return np.random.rand()", "'x' changed"),
    "from_the_system": ("return int.from_bytes(os.urandom(6))", "'x' changed"),
}
SOUND = {
    "seeds_numpy": (
        "seed(rng.integers(2**32)); return np.random.normal()",
        lambda rng: np.random.RandomState(rng.integers(2**32)).normal(),
    ),
    "seeds_python": (
        "random.seed(int(rng.integers(2**32))); return random.random()",
        lambda rng: random.Random(int(rng.integers(2**32))).random(),
    ),
    "seeds_its_own": (
        "OWN.seed(int(rng.integers(2**32))); return OWN.random()",
        lambda rng: random.Random(int(rng.integers(2**32))).random(),
    ),
    "seeds_and_never_draws": ("seed(0); return rng.random()", lambda rng: rng.random()),
    "fixed_design": (
        "return np.random.default_rng(5).random() + rng.random()",
        lambda rng: np.random.default_rng(5).random() + rng.random(),
    ),
    "spawns": ("return rng.spawn(1)[0].random()", lambda rng: rng.spawn(1)[0].random()),
    "constant": ("return 2", lambda rng: 2),
    "imports_scipy": ("import scipy.stats; return rng.random()", lambda rng: rng.random()),
    "imports_what_draws": ("import noisy; return rng.random()", lambda rng: rng.random()),
}
FORKS = """
def forks(rng): return rng.normal() + in_a_fork(draw)
def seeds_and_forks(rng): seed(rng.integers(2**32)); return in_a_fork(draw)
"""


def task(case):
    return CellTask("model.py:simulate", {}, {"case": case}, stream_key(1, {"case": case}), 1)


@pytest.fixture(scope="module")
def process():
    code = HEAD + FORKS + "".join(f"\ndef {name}(rng): {body}" for name, (body, _) in (STRAY | SOUND).items())
    files = {"model.py": code.encode(), "noisy.py": b"import random; random.random()"}
    with ModelProcess(task("constant"), files, "out") as process:
        yield process


@pytest.mark.parametrize("case", STRAY)
def test_stray_randomness_is_named(process, case):
    with pytest.raises(NotReproducible, match=STRAY[case][1]):
        process.run(task(case), 0, 600)


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_model_keeps_its_numbers_in_any_pieces(process, case):
    pieces = [process.run(task(case), *rows, keep=True) for rows in [(0, 1), (0, 1), (0, 1), (1, 2), (2, 250)]][2:]
    values = [value for piece in pieces for chunk in piece.chunks for value in chunk.values["x"]]
    assert values == [SOUND[case][1](rng) for rng in generators(task(case).key, 0, 250)]


def test_one_seed_is_seen_across_shards_of_one_replication(process):
    with pytest.raises(NotReproducible, match="same seed"):
        [process.run(task("one_seed"), number, number + 1) for number in range(3)]


def test_a_forked_child_may_draw_only_after_a_seed_from_rng(process):
    with pytest.raises(NotReproducible, match="'x' changed"):
        process.run(task("forks"), 0, 1)
    (rng,) = generators(task("seeds_and_forks").key, 0, 1)
    assert process.run(task("seeds_and_forks"), 0, 1).outcome.tally("x").mean == SOUND["seeds_numpy"][1](rng)


ESTIMATORS = """
import numpy as np
from scipy.sparse.linalg import eigsh
from sklearn.linear_model import Lasso
from sklearn.utils import shuffle

def simulate(rng, case):
    if case == "seeded":
        np.random.seed(rng.integers(2**32))
    x = rng.normal(size=(20, 2))
    if case == "solver":
        return {"x": eigsh(x @ x.T, 1)[0][0]}
    if case in ("shuffled", "seeded"):
        return {"x": shuffle(np.arange(10_000))[0]}
    return {"x": Lasso(0.1).fit(x, x[:, 0]).coef_[0] + (case == "stray" and np.random.rand() > 2)}
"""


def test_estimators_and_solvers_need_a_seed_only_where_their_draws_matter(tmp_path):
    def values(case, *rows, **options):
        return list(process.run(task(case), *rows, keep=True, **options).chunks[0].values["x"])

    with ModelProcess(task(""), {"model.py": ESTIMATORS.encode()}, "out") as process:
        replayed = values("shuffled", 3, 4, guarded=False)
        shuffled = values("shuffled", 0, 5)
        assert (len(set(shuffled)), shuffled[3:4]) == (5, replayed)
        designs = [rng.normal(size=(20, 2)) for rng in generators(task("lasso").key, 0, 5)]
        assert values("lasso", 0, 5) == [Lasso(0.1).fit(x, x[:, 0]).coef_[0] for x in designs]
        designs = [rng.normal(size=(20, 2)) for rng in generators(task("solver").key, 0, 5)]
        assert values("solver", 0, 5) == pytest.approx([np.linalg.norm(x, 2) ** 2 for x in designs])
        seeds = [rng.integers(2**32) for rng in generators(task("seeded").key, 0, 5)]
        assert values("seeded", 0, 5) == [np.random.RandomState(seed).permutation(10_000)[0] for seed in seeds]
        with pytest.raises(NotReproducible, match="global generator"):
            values("stray", 0, 5)
    with pytest.raises(jobs.InputError, match=r"case shuffled: measure 'x' changed .* to scikit-learn"):
        jobs.plan(Study(tmp_path, ESTIMATORS, grid={"case": ["shuffled", "lasso"]}).path)


@pytest.mark.skipif(not CASE.exists(), reason="the shared cases are absent")
def test_the_shared_case_is_refused():
    with pytest.raises(jobs.InputError, match="same seed in every replication"):
        jobs.plan(CASE)


@pytest.mark.parametrize("draw", ["np.random.normal()", "np.random.default_rng().normal()"])
def test_an_unseeded_draw_at_import_is_refused(tmp_path, draw):
    code = f"import numpy as np\nSHIFT = {draw}\ndef simulate(rng, on): return {{'x': rng.normal(on * SHIFT)}}"
    with pytest.raises(jobs.InputError, match=r"in the cell on 1: measure 'x' changed .* in another process"):
        jobs.plan(Study(tmp_path, code, grid={"on": [0, 1]}).path)


def test_what_one_cell_leaves_for_the_next_is_refused(tmp_path):
    code = "KEPT = {}\ndef simulate(rng, n): return {'x': rng.normal(KEPT.setdefault('n', n))}"
    with pytest.raises(jobs.InputError, match=r"in the cell n 2: measure 'x' changed .* keep nothing between calls"):
        jobs.plan(Study(tmp_path, code, grid={"n": [1, 2]}).path)


def test_what_the_first_replication_leaves_for_the_rest_is_refused(tmp_path):
    code = "KEPT = {}\ndef simulate(rng): return {'x': KEPT.setdefault('population', rng.normal()) + rng.normal()}"
    study = Study(tmp_path, code)
    study.write("notes.md", "not the cause")
    with pytest.raises(jobs.InputError, match=r"measure 'x' changed .* keep nothing between calls"):
        jobs.plan(study.path)


def test_sets_and_draws_at_import_are_the_same_in_every_worker(monkeypatch):
    code = """
    import random
    import numpy as np
    SHIFT = np.random.rand() + random.random() + np.random.default_rng().random() + random.Random().random()
    def simulate(rng, case):
        return {"shift": SHIFT} | {name: rng.random() for name in set("abcdefghijkl")}
    """
    outcomes = []
    for hash_seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        with ModelProcess(task(""), {"model.py": textwrap.dedent(code).encode()}, "out") as process:
            outcomes.append(process.run(task(""), 0, 3).outcome)
    assert outcomes[0] == outcomes[1]


def test_a_draw_that_the_trial_misses_fails_its_cell_by_name(tmp_path):
    code = """
    import numpy as np
    def simulate(rng, rate):
        return {"x": rng.random() < rate and np.random.rand() > 2}
    """
    with pytest.raises(jobs.WorkFailed, match=r"(?s)1 of 2 units failed.*rate=0.002-.*global generator of np.random"):
        Study(tmp_path, code, grid={"rate": [0, 0.002]}, replications=4000).run()
