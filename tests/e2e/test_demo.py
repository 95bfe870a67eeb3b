"""The demo, on the real model."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import torch
from tiny import plain_rung, plain_turns, relative_errors
from transformers import AutoTokenizer

from rungway.jobs import open_run
from rungway.jobs.stages.activations import open_store
from rungway.scripts.benchmarks.nulls.demo import readings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROOT = Path(__file__).parents[2]


def test_the_demo_is_as_close_to_float32_as_eager_bf16_and_claims_no_more_than_it_shows(tmp_path, rungway):
    assert "rtn-w8" in rungway("demo", cwd=tmp_path).stdout
    rungway("init", "capture", tmp_path / "mine")
    assert "already exists" in rungway("init", "capture", tmp_path / "mine", code=2).stderr
    chats = [json.loads(line) for line in (tmp_path / "mine/chats.jsonl").read_text().splitlines()[::16]]
    run, tokenizer = open_run(tmp_path / "rungway-demo"), AutoTokenizer.from_pretrained(MODEL)
    for rung, bits in (("bf16", None), ("rtn-w4", 4)):
        model, store = plain_rung(MODEL, torch.bfloat16, bits), run.activations("chats", rung)
        del model.model.layers[20:]
        eager, exact = (plain_turns(change(), tokenizer, chats, [18]) for change in (model.eval, model.float))
        rows = list(zip(store.conversation_id.values, store.message_index.values, strict=True))
        ours = store.pooled.values[[rows.index(key) for key in exact]]
        eager, exact = (np.stack([span.mean(0) for span in turns.values()]) for turns in (eager, exact))
        assert relative_errors(ours, exact).mean() < 1.25 * relative_errors(eager, exact).mean()
    shifts = [row["median"] for row in run.results["shifts"]]
    assert shifts == sorted(shifts)
    assert [(row["rung"], row["passed"]) for row in run.results["gates"]][-2:] == [("rtn-w4", True), ("rtn-w3", False)]
    findings = run.results["findings"]
    assert len(findings) <= 10
    assert " SD and reads " in findings[0]
    assert "support no claim" in findings[1]
    assert all(row["floor"] > 0 and row["p_random"] for row in run.results["contrasts"])

    others = np.concatenate([open_store(run.folder, f"pairs/{name}").pooled[:, 0] for name in ("distress", "refusal")])
    meaningless = readings(run, others, 25).query("endpoint == 'mean'")["reading"]
    assert (meaningless == "specific").mean() < 0.15 < 0.5 < (meaningless != "unchanged").mean()
    planted = readings(run, others, 3, planted=1).query("endpoint == 'mean' and rung in ['rtn-w8', 'rtn-w6']")
    assert set(planted["reading"]) == {"specific"}


def test_the_wheel_holds_every_source_file(tmp_path):
    folders = ("capture", "cluster", "configs", "jobs", "scripts", "sim", "stats")
    source = tmp_path / "source"
    for folder in folders:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    wanted = {f"rungway/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    assert wanted - set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()) == set()
