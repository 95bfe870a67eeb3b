"""A study's samples are held to all that decides them, and to nothing else."""

import json

import pytest
from study_folder import StudyFolder

from rungway import jobs
from rungway.cluster.job import Job
from rungway.cluster.units import Output


class Stopped(Exception):
    pass


@pytest.fixture
def attempt(monkeypatch):
    """Runs a study until its first unit for a worker, which gets a receipt and no work."""

    def receipt_only(job, units):
        for unit in units:
            job.keep(unit, lambda _: Output({}))
        if units:
            raise Stopped

    def run(study, **changes):
        with pytest.raises(Stopped):
            study.run(**changes)

    monkeypatch.setattr(Job, "run", receipt_only)
    return run


def served(port=9, **models):
    models = {"fp32": "full", "rtn-w8": "eight", "rtn-w4": "four"} | models
    return {"servers": {rung: {"url": f"http://127.0.0.1:{port}", "model": name} for rung, name in models.items()}}


def test_a_served_model_is_in_the_identity_and_its_address_is_not(tmp_path, attempt):
    study = StudyFolder(tmp_path)
    attempt(study, generation=served())
    attempt(study, generation=served(port=10, **{"rtn-w4": "not yet begun"}))
    with pytest.raises(jobs.InputError, match="changed since: the rung's `model` on its server"):
        study.run(generation=served(fp32="another"))


def test_a_checkpoints_stop_tokens_are_in_the_identity_and_its_other_settings_are_not(tmp_path, attempt):
    study = StudyFolder(tmp_path)
    attempt(study)
    settings = study.model / "generation_config.json"
    settings.write_text(json.dumps({"eos_token_id": [2], "top_k": 3}))
    attempt(study)
    settings.write_text(json.dumps({"eos_token_id": [2, 17]}))
    with pytest.raises(jobs.InputError, match="changed since: the tokens that end a reply"):
        study.run()


@pytest.mark.parametrize("longrope", [False, True])
def test_max_model_len_is_in_the_identity_of_a_longrope_model_alone(tmp_path, attempt, longrope):
    shape = {"family": "phi3", "original_max_position_embeddings": 1000} if longrope else {}
    study = StudyFolder(tmp_path, shape)
    attempt(study, generation={"max_tokens": 8, "vllm": {"max_model_len": 900}})
    longer = {"max_tokens": 8, "vllm": {"max_model_len": 2000}}
    if longrope:
        with pytest.raises(jobs.InputError, match="changed since: `max_model_len`"):
            study.run(generation=longer)
    else:
        attempt(study, generation=longer)
