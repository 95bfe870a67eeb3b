"""A study on real vLLM, in its actors and as servers. These skip without vLLM."""

import json
from contextlib import ExitStack

from served import needs_vllm, vllm_serve
from study_folder import StudyFolder
from workspace import contents

pytestmark = needs_vllm

SMALL = {"samples": 2, "max_tokens": 8}


def study_in(folder):
    return StudyFolder(folder, {"head_dim": 32}, rungs=["fp32", "rtn-w4"], layers=[1])


def run(study, rungway, *options, **changes):
    study.configure(**changes)
    return json.loads(rungway("run", study.path, "--out", study.out, "--workers", 1, "--json", *options).stdout)


def assert_ran_on(engine, results):
    substrate = [gate for gate in results["gates"] if gate["kind"] == "substrate"]
    assert len(substrate) == 4 and all(gate["passed"] for gate in substrate)
    assert {results["judge"]["engine"], *(rung["engine"] for rung in results["rungs"])} == {engine}
    assert all(row["scored"] and not row["unscored"] for row in results["counts"])


def test_a_study_on_vllm_in_its_actors(tmp_path, rungway):
    engine = {"engine": "vllm"}
    assert_ran_on(
        "vllm", run(study_in(tmp_path), rungway, generation=SMALL | engine, judge={"model": "model"} | engine)
    )


def test_a_study_on_servers_that_hold_its_exported_weights(tmp_path, rungway):
    study = study_in(tmp_path)
    with ExitStack() as stack:
        reference = vars(stack.enter_context(vllm_serve(study.model)))
        servers = {"fp32": reference, "rtn-w4": reference | {"model": "not yet served"}}
        run(study, rungway, "--until", "export", generation=SMALL | {"servers": servers}, judge={"server": reference})
        servers["rtn-w4"] = vars(stack.enter_context(vllm_serve(study.out / "checkpoints/rtn-w4")))
        assert_ran_on("server", run(study, rungway))
    seeds = [reply["seed"] for sample in study.lines("samples/study1/fp32") for reply in sample["replies"]]
    assert len(set(seeds)) == len(seeds)
    servers["rtn-w4"]["model"] = "another"
    study.configure()
    assert "`model` on its server" in rungway("run", study.path, "--out", study.out, code=2).stderr
    assert not any(b"tiny-key" in data for data in contents(study.out).values())
