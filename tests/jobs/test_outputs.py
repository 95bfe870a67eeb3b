"""Whole runs with `outputs`, sites, scoped rungs, a GGUF file and a scan."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from gguf_models import write_gguf
from quantized import WIDTHS, save_quantized
from tiny import chat, plain_rung, plain_spans, tiny_model, tiny_tokenizer, write_lines
from workspace import Workspace, contents, copied, stamps

from rungway import jobs
from rungway.capture import libraries
from rungway.jobs import InputError, PartialResults, open_run
from rungway.jobs.stages import tokenize

TOKENIZER = tiny_tokenizer()
FILE = {"name": "file", "checkpoint": "model.gguf"}
LAST = {"name": "last", "rung": "rtn-w4", "layers": -1}
PLAIN = {"rungs": ["fp32", "rtn-w4", "rtn-w2", FILE], "layers": [-2, 0], "shard_size": 12}
ADDED = {"outputs": True, "sites": ["mlp"], "scan": "rtn-w4", "rungs": [*PLAIN["rungs"], LAST]}
ODD = {"id": "<i>odd", "messages": chat("say it", "<b>é猫</b>")}


def workspace(folder, **config):
    space = Workspace(folder, items=5, **PLAIN | config)
    model = tiny_model("qwen3", head_dim=16, num_attention_heads=4)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for conversation in space.chats * 2:  # so that it has something to lose
        tokens = torch.tensor([plain_spans(TOKENIZER, conversation["messages"])[0]])
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(space.model)
    write_gguf(folder / "model.gguf", model, lambda _: "Q5_0")
    write_lines(folder / "chats.jsonl", [*space.chats, ODD])
    return space


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    space = workspace(tmp_path_factory.mktemp("outputs"))
    plan = {"endpoints": {"loss": {"measure": "nll"}}, "degraded": ["rtn-w4"]}
    space.results = space.run(**ADDED, analysis=plan)
    return space


@pytest.fixture
def resumed(done, tmp_path):
    return copied(done, tmp_path)


def row(rows, **labels):
    (found,) = (each for each in rows if labels.items() <= each.items())
    return found


@torch.inference_mode()
def plain_tokens(space, bits):
    reference, rung = plain_rung(space.model), plain_rung(space.model, bits=bits)
    turns = []
    for conversation in [*space.chats, ODD]:
        tokens, spans = plain_spans(TOKENIZER, conversation["messages"])
        p, q = (model(torch.tensor([tokens])).logits[0, :-1].double().log_softmax(-1) for model in (reference, rung))
        ids = torch.tensor(tokens[1:])[:, None]
        columns = {"kl": (p.exp() * (p - q)).sum(-1), "flip": p.argmax(-1) != q.argmax(-1)}
        table = pd.DataFrame(columns | {"nll": -q.gather(1, ids)[:, 0], "before": -p.gather(1, ids)[:, 0]})
        turns += [table[a - 1 : b - 1].assign(id=conversation["id"], message=i) for i, (a, b) in spans.items()]
    return pd.concat(turns)


def test_the_results_the_store_and_the_measures_equal_a_plain_computation(done):
    tokens, run = plain_tokens(done, 4), open_run(done.out)
    found = row(done.results["outputs"], corpus="chats", rung="rtn-w4")
    expected = {
        "tokens": len(tokens),
        "kl": tokens.kl.mean(),
        "kl_p99": tokens.kl.quantile(0.99),
        "kl_max": tokens.kl.max(),
        "flip_rate": tokens.flip.mean(),
        "perplexity_ratio": np.exp(tokens.nll.mean() - tokens.before.mean()),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-3)
    assert all(
        found[f"{key}_low"] < found[key] < found[f"{key}_high"] for key in ("kl", "flip_rate", "perplexity_ratio")
    )
    turns, store = tokens.groupby(["id", "message"]).mean(), run.activations("chats", "rtn-w4")
    ordered = turns.loc[list(zip(store.conversation_id.values, store.message_index.values, strict=True))]
    for name in ("kl", "flip", "nll"):
        np.testing.assert_allclose(store[name], ordered[name], rtol=1e-3)
    by_token = run.token_outputs("chats", "rtn-w4")
    np.testing.assert_allclose(
        by_token.kl.to_series().groupby(by_token.turn_index.values).mean(), ordered.kl, rtol=1e-3
    )
    finals = turns.groupby("id").last()
    measures = pd.read_csv(done.out / "measures.csv").query("rung == 'rtn-w4' and measure == 'kl'")
    np.testing.assert_allclose(sorted(measures.value), sorted(finals.kl), rtol=1e-3)
    worst = next(turn for turn in done.results["worst_turns"] if turn["rung"] == "rtn-w4")
    assert (worst["conversation_id"], worst["message_index"]) == turns.kl.idxmax()
    own = tokens[(tokens.id == worst["conversation_id"]) & (tokens.message == worst["message_index"])]
    assert worst["worst_tokens"][0]["position"] == own.kl.idxmax() + 1
    marked = [piece["text"] for piece in worst["text"] if piece["role"] == "marked"]
    assert sorted(marked) == sorted(token["token"] for token in worst["worst_tokens"])


def test_the_rungs_are_ranked_and_measured(done):
    ranking = done.results["ranking"]
    assert [each["rung"] for each in ranking] == ["last", "file", "rtn-w4", "rtn-w2"]
    assert ranking[3]["against"]["rtn-w4"]["ratio"] == pytest.approx(ranking[3]["kl"] / ranking[2]["kl"])
    assert ranking[3]["tied_with"] == []
    sizes = {each["name"]: (each["format"], round(each["bits_per_weight"], 1)) for each in done.results["rungs"]}
    assert sizes == {
        "fp32": ("fp32", 32),
        "rtn-w4": ("rtn-w4", 4.2),
        "rtn-w2": ("rtn-w2", 2.2),
        "file": ("gguf", 5.5),
        "last": ("rtn-w4", 22.7),
    }


def test_measured_perplexity_decides_what_is_degraded(done, rungway):
    results = done.results
    assert [gate["rung"] for gate in results["gates"] if not gate["passed"]] == ["rtn-w2"]
    assert [each["rung"] for each in results["contrasts"] if not each["confirmatory"]] == ["rtn-w2"]
    assert "Degraded, and so reported apart: rtn-w2" in " ".join(results["findings"])
    assert "The plan declares rtn-w4 degraded, but" in " ".join(results["notes"])
    again = jobs.analyze_ladder(done.out / "measures.csv", done.out / "plan.yaml")
    assert [each["p_holm"] for each in again["contrasts"]] == [each["p_holm"] for each in results["contrasts"]]


def test_a_part_of_the_scan_is_its_scoped_rung(done):
    assert [each["part"] for each in done.results["scan"]] == [0, 1, 2]
    part, listed = done.results["scan"][2], row(done.results["outputs"], rung="last")
    for key in ("kl", "kl_high", "flip_rate", "perplexity_ratio"):
        assert part[key] == pytest.approx(listed[key], rel=1e-4)
    assert (
        part["shift"]
        == row(done.results["shifts"], rung="last", layer=1)["median"]
        == 0
        < done.results["scan"][1]["shift"]
    )


def test_the_report_keeps_text_as_text_and_saves_every_figure(done):
    page = (done.out / "report.html").read_text()
    assert page.index("KL divergence from fp32") < page.index("<svg") < page.index("Findings")
    assert "<b>é" not in page
    assert "<i>odd" not in page
    figures = contents(done.out / "figures")
    assert len(figures) == page.count("<svg") == 5
    assert all(data.startswith(b"%PDF") for data in figures.values())


def test_a_finished_run_resumes_without_torch_and_reports_without_its_model(resumed):
    resume = "import sys; from rungway.jobs import run; run(*sys.argv[1:]); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", resume, resumed.path, resumed.out], text=True) == "False\n"
    before = contents(resumed.out / "figures")
    shutil.rmtree(resumed.model)
    assert (jobs.report(resumed.out), contents(resumed.out / "figures")) == (resumed.results, before)


def test_adding_them_to_a_stored_run_redoes_nothing_and_gives_the_same_bytes(done, tmp_path):
    space = workspace(tmp_path)
    space.run()
    kept = stamps(space.out / "job/receipts")
    chunks = {name: stamp for name, stamp in stamps(space.out / "activations").items() if "/c/" in name}
    results = space.run(**ADDED)
    assert kept.items() <= stamps(space.out / "job/receipts").items()
    assert chunks.items() <= stamps(space.out / "activations").items()
    for name in ("activations", "states", "scans"):
        assert contents(space.out / name) == contents(done.out / name)
    assert results["outputs"] == done.results["outputs"]
    assert jobs.plan(space.path)["scan"]["parts"] == 3

    assert space.run(outputs=False, sites=[], scan=None, rungs=PLAIN["rungs"])["outputs"] == []
    assert "kl" not in open_run(space.out).activations()
    assert jobs.verify(space.out) == []


def test_lost_and_damaged_shards_alone_are_done_again(resumed):
    whole = {name: contents(resumed.out / name) for name in ("activations", "states", "scans")}
    receipts = resumed.out / "job/receipts"
    (receipts / "scans/chats/fp32/rtn-w4/layer/1.json").unlink()
    with pytest.raises(PartialResults, match="lacks the scan") as partial:
        jobs.report(resumed.out)
    assert (partial.value.results["scan"], partial.value.results["outputs"]) == ([], resumed.results["outputs"])
    (receipts / "activations/chats/file/0.json").unlink()
    (resumed.out / "states/chats/fp32/0.safetensors").write_bytes(b"torn")
    before = stamps(receipts)
    assert resumed.run() == resumed.results
    assert len(stamps(receipts).items() - before.items()) == 3
    assert whole == {name: contents(resumed.out / name) for name in whole}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"rungs": [FILE | {"dtype": "fp32"}, "fp32"], "scan": None, "analysis": None}, "the reference"),
        ({"rungs": ["fp32", LAST | {"layers": [0]}], "analysis": None}, "the rung's `layers` or `modules`"),
    ],
)
def test_outputs_of_another_reference_or_scope_are_never_mixed_in(resumed, change, named):
    with pytest.raises(InputError, match=f"already holds .*{named}"):
        resumed.run(**change)


def test_checkpoints_have_their_own_heads_placebos_and_scans(tmp_path):
    space = Workspace(tmp_path, items=3, shard_size=99)
    tiny_model(**WIDTHS).bfloat16().save_pretrained(space.model)
    save_quantized(tmp_path / "packed", "W4A16")
    packed = {"name": "packed", "checkpoint": "packed", "dtype": "fp32"}
    rungs = ["fp32", packed, "nvfp4", LAST]
    scan = {"rung": "packed", "by": "module"}
    results = space.run(rungs=rungs, outputs=True, scan=scan, placebos=1, directions={"mood": "pairs.jsonl"})
    whole = row(results["outputs"], rung="packed")["kl"]
    assert [part["part"] for part in results["scan"]] == ["attention", "mlp"]
    assert sum(part["kl"] for part in results["scan"]) == pytest.approx(whole, rel=0.3)
    assert {each["rung"]: each["placebos"] for each in results["contrasts"]} == {"packed": 1, "nvfp4": 1, "last": None}
    receipt = json.loads((space.out / "job/receipts/placebos/chats/fp32/nvfp4/1/0.json").read_bytes())
    assert '"error_ratio": 1.0' in json.dumps(receipt) or '"error_ratio": 0.99' in json.dumps(receipt)


def test_a_rescaled_copy_has_no_kl_to_compare_and_no_scan_by_module(tmp_path):
    space = workspace(tmp_path, rungs=["fp32", FILE, "rtn-w4"], outputs=True, scan={"rung": "file", "by": "module"})
    model = plain_rung(space.model)
    scales = 1 + 0.05 * torch.randn(64)
    layer = model.model.layers[1]
    layer.post_attention_layernorm.weight.data /= scales
    for linear in (layer.mlp.gate_proj, layer.mlp.up_proj):
        linear.weight.data *= scales
    write_gguf(tmp_path / "model.gguf", model, lambda _: "F32")
    with pytest.raises(jobs.WorkFailed, match="channels were rescaled"):
        space.run()
    results = json.loads((space.out / "results.json").read_bytes())
    same, rounded = results["ranking"]
    assert (same["rung"], same["tied_with"], rounded["against"]["file"]["ratio"]) == ("file", [], None)
    assert results["scan"] == []


def test_long_replies_get_smaller_shards_unless_the_config_gives_a_size(tmp_path, monkeypatch):
    monkeypatch.setattr(tokenize, "STATES_BYTES", 2 * 64 * 100)
    space = Workspace(tmp_path, outputs=True, shard_size=1024)
    assert jobs.plan(space.path)["files"][0]["shards"] == 1
    del space.config["shard_size"]
    space.configure()
    assert jobs.plan(space.path)["files"][0]["shards"] == 3


def rung(**keys):
    return {"rungs": ["fp32", {"name": "x", **keys}]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layers": [-4]}, "no layer -4; choose from 0 to 2"),
        ({"layers": [2, -1]}, "'2' is listed twice"),
        ({"layers": "every"}, "give `all`, or layer numbers"),
        (rung(rung="rtn-w4", layers=[3]), "rungs: x: layers: the model has no layer 3"),
        (rung(rung="rtn-w4", layers=[2]), "changes only layers after 1.*`outputs: true`"),
        (rung(rung="bf16", modules="mlp"), "need a `rung` that is quantized in memory"),
        (rung(checkpoint="model.gguf", layers=[0]), "need a `rung` that is quantized in memory"),
        (rung(checkpoint="missing.gguf"), r"rungs: x: there is no file .*missing\.gguf"),
        (rung(checkpoint=".", file="other.gguf"), r"there is no file .*other\.gguf"),
        (rung(checkpoint="."), "may name a GGUF `file`"),
        ({"scan": "bf16"}, "bf16 changes no weight"),
        ({"scan": "nf5"}, "nf5 is neither a format nor one of `rungs`"),
        ({"scan": True}, "name what to scan"),
        ({"scan": "rtn-w3", "rungs": [FILE]}, "the reference must be unquantized"),
        ({"scan": "rtn-w3", "rungs": ["rtn-w8"]}, "the reference must be unquantized"),
        ({"analysis": {"endpoints": {"E": {"measure": "kl"}}}}, "needs `outputs: true`"),
        ({"outputs": True, "directions": {"kl": "pairs.jsonl"}}, "'kl' is a measure of `outputs`"),
    ],
)
def test_plan_refuses_by_name(resumed, changes, message):
    resumed.config = {"kind": "capture", "model": "model", "transcripts": "chats.jsonl", **PLAIN}
    resumed.configure(**changes)
    with pytest.raises(InputError, match=message):
        jobs.plan(resumed.path)


@pytest.mark.parametrize(
    ("rungs", "library"), [(["nf4"], "bitsandbytes"), (["fp8"], "compressed-tensors"), ([FILE], "gguf")]
)
def test_plan_names_a_missing_library(resumed, rungs, library, monkeypatch):
    monkeypatch.setattr(libraries, "find_spec", lambda _name: None)
    resumed.configure(rungs=["fp32", *rungs], analysis=None)
    with pytest.raises(InputError, match=f"`pip install {library}` on every node"):
        jobs.plan(resumed.path)


def test_a_plain_comparison_needs_no_layers_and_warns_only_of_what_matters(tmp_path, capsys):
    space = Workspace(tmp_path, items=3, rungs=["rtn-w4", "fp32"], outputs=True)
    del space.config["layers"]
    write_lines(tmp_path / "chats.jsonl", [{"messages": each["messages"]} for each in space.chats * 3])
    assert space.run()["layers"] == [tiny_model().config.num_hidden_layers // 2]
    assert "so fp32 will be measured against rtn-w4" in capsys.readouterr().err
    results = space.run(rungs=["rtn-w4", "fp32", "rtn-w8"])
    assert results["amendments"] and "amendment" not in " ".join(results["findings"])
    assert len({json.dumps(turn["text"]) for turn in results["worst_turns"] if turn["rung"] == "fp32"}) == 3
