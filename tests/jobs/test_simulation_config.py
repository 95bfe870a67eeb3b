"""What a simulation refuses before any worker starts, and the spellings that it takes as equal."""

import pytest
from studies import SCALAR, Study

from rungway import jobs
from rungway.configs import EXAMPLES
from rungway.jobs.simulation.experiment import load_experiment

SEARCH = {"parameter": "people", "between": [10, 50], "measure": "significant", "at_least": 0.8}


def refused(study, message):
    with pytest.raises(jobs.InputError, match=message):
        study.run()
    assert not study.out.exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model": "fliptest"}, "line 2: model: .*did you mean 'flip-test'"),
        ({"parameters": {"peple": 5}}, r"line 6: parameters\.peple: .*did you mean 'people'"),
        ({"grid": {"carry": [0.5, 1.5]}}, r"line 8: grid\.carry\.1: .*less than or equal to 1 \(carry is 1.5\)"),
        ({"cases": [{"pull": 0}, {"people": 2.5}]}, r"cases\.1\.people: .*integer"),
        ({"parameters": {"pull": True}}, "true is not a value"),
        ({"parameters": {"pull": float("nan")}}, "must be finite"),
        ({"parameters": {"timer": "slow"}}, "'scaled' or 'fixed'"),
        ({"parameters": {"items": 8}}, "in the cell items 8: .*min_items"),
        ({"parameters": {"clarity_min": 2}}, "clarity_min .* must not be above clarity_max"),
        ({"parameters": {"personas": {"student": {"share": 0.5}}}}, "shares sum to 1.35"),
        ({"parameters": {"personas": {"studnet": {"skill": 1}}}}, "'studnet' is not one of"),
        ({"parameters": {"personas": {"student": {"skil": 1}}}}, r"unknown column \(skil"),
        ({"grid": {}}, "grid: it is empty"),
        ({"grid": {"pull": []}}, r"grid\.pull: give a list"),
        ({"grid": {"pull": 0.1}}, r"grid\.pull: give a list"),
        ({"grid": {"pull": [0, 0.0]}}, "two cells are the same"),
        ({"grid": {"pull": [1]}, "parameters": {"pull": 0}}, "also set under parameters"),
        ({"grid": {name: list(range(100)) for name in "abcdef"}}, "more than the limit of 10,000"),
        ({"replications": 0}, "replications: .*greater than or equal to 1"),
        ({"replications": "200,000"}, "write it like 200000"),
        ({"replications": 10**12, "shard_size": 10}, "raise shard_size"),
        ({"target_mcse": 0.01}, "name the measure"),
        ({"target_mcse": {"signifcant": 0.01}}, "did you mean 'significant'"),
        ({"search": SEARCH | {"at_most": 1}}, "either at_least or at_most"),
        ({"search": SEARCH | {"step": 0.5}}, "search: .*people is 10.5"),
        ({"search": SEARCH, "grid": {"people": [5]}}, "the search sets 'people'"),
        ({"batch_size": 10}, "for a model of your own"),
        ({"model": "labelling", "parameters": {"raters": 3}}, "labels_per_item .* must not be above raters"),
        ({"model": "ladder-power", "parameters": {"dose": [1]}}, "dose needs one share"),
    ],
)
def test_a_bad_config_is_refused_by_name(tmp_path, config, message):
    refused(Study(tmp_path, **{"model": "flip-test"} | config), message)


@pytest.mark.parametrize(
    ("code", "config", "message"),
    [
        (SCALAR, {"model": "absent.py:simulate"}, "there is no file"),
        (SCALAR, {"model": "study.py:run"}, "no function 'run'; it defines simulate"),
        (SCALAR, {"parameters": {"shfit": 1}}, "no parameter 'shfit'; did you mean 'shift'"),
        (SCALAR, {"files": ["../secret"]}, "matches no file"),
        (SCALAR, {"target_mcse": {"maen": 0.1}}, "no measure 'maen'.*did you mean 'mean'"),
        ("def simulate(rng:\n", {}, r"study\.py, line 1: not valid Python"),
        ("import no_such_module", {}, r"No module named 'no_such_module' \(study\.py, line 1\)"),
        ("raise SystemExit", {}, "importing it raised SystemExit"),
        ("def simulate(): ...", {}, "first argument must be the random generator"),
        ("def simulate(n, rng): ...", {"parameters": {"n": 1}}, "first argument must be the random generator"),
        ("def simulate(rng, n): ...", {}, "'n' has no value"),
        ("def simulate(rng, n: int): ...", {"parameters": {"n": 1.5}}, "declared int, and the config gives 1.5"),
        ("def simulate(rng, size): ...", {"parameters": {"size": 30}}, "rename yours"),
        ("def simulate(rng): return 0.5", {}, "must return a dict .* returned float"),
        ("def simulate(rng): return {}", {}, "returned no measures"),
        ("def simulate(rng): return {1: 1}", {}, "cannot be called 1"),
        ("def simulate(rng): return {'x': '0.5'}", {}, "'x' must be a number"),
        ("def simulate(rng): return {'x': 1j}", {}, "'x' must be a number"),
        ("def simulate(rng): return {'x': 10**5000}", {}, "'x' is a whole number too large for a float"),
        ("def simulate(rng): return {'x': rng.random(3)}", {}, r"'x' must be one number, and has shape \(3,\)"),
        ("def simulate(rng, size): return {'x': rng.random()}", {}, r"'x' must be an array of shape \(1000,\)"),
        ("def simulate(rng, size): return {'x': rng.random((size, 1))}", {}, r"has shape \(1000, 1\)"),
        ("def simulate(rng, n): return {'x': [1] * n or 1}", {"grid": {"n": [0, 2]}}, "in the cell n 2: measure 'x'"),
        ("import numpy\ndef simulate(rng): return {'x': numpy.random.rand() < 0.5}", {}, "random number from `rng`"),
        ("import random\nr = random.Random(0)\ndef simulate(rng): return {'x': r.random()}", {}, "from `rng`"),
    ],
)
def test_a_bad_model_is_refused_by_name(tmp_path, code, config, message):
    refused(Study(tmp_path, code, **config), message)


def test_a_module_that_hides_the_standard_library_is_refused(tmp_path):
    study = Study(tmp_path, "import statistics\n" + SCALAR)
    study.write("statistics.py", "")
    refused(study, "hides Python's own module")


def cells_of(tmp_path, text):
    (tmp_path / "config.yaml").write_text(f"kind: simulation\nmodel: flip-test\n{text}")
    experiment = load_experiment(tmp_path / "config.yaml")
    return experiment.spec.replications, [(cell.name, experiment.task(cell)) for cell in experiment.spec.cells]


@pytest.mark.parametrize(
    "text",
    [
        "replications: 2e5\ngrid: {pull: [0.0, -.5, 1e-1]}\nparameters: {people: 1e2}",
        "replications: 200_000\ngrid: {pull: [-0.0, -5e-1, .1], people: [100.0]}\nparameters: {items: 48}",
        "replications: 2.0e+5\ncases: [{pull: 0}, {pull: -0.5}, {pull: '0.1'}]\nparameters: {people: '100'}",
        "replications: 200000\ngrid: {pull: [0, -0.5, 0.1]}\nparameters: {people: 100, personas: {Night shift: {}}}",
    ],
)
def test_equal_configs_name_the_same_cells_and_streams(tmp_path, text):
    clean = "replications: 200000\ngrid: {pull: [0, -0.5, 0.1]}\nparameters: {people: 100}"
    assert cells_of(tmp_path, text) == cells_of(tmp_path, clean)


def test_a_mapping_of_personas_changes_only_what_it_names(tmp_path):
    _, ((_, task),) = cells_of(tmp_path, "replications: 1\nparameters: {personas: {student: {skill: 3}}}")
    assert [persona["skill"] for persona in task.parameters["personas"]] == [2.2, 1.3, 1.4, 1.3, 3, 1.6, 1, 1.8]


@pytest.mark.parametrize("example", ["simulation", "ladder-power", "feedback-paper"])
def test_the_examples_plan(example):
    planned = jobs.plan(EXAMPLES / example / "config.yaml")
    assert 1 < planned["cells"] <= planned["shards"] < planned["replications"]
