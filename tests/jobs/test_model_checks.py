"""What `plan` says of a config's models, and what a study's worker makes of them."""

import json
import shutil
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.resources import files
from types import SimpleNamespace

import gguf
import pytest
import torch
from gguf_models import write_gguf
from quantized import add_tensors, edit_config, save_quantized
from served import needs_vllm
from study_folder import StudyFolder
from tiny import FAMILIES, LONGROPE, plain_rtn, save_tiny, tiny_model, tiny_multimodal, tiny_tokenizer
from transformers import AutoModelForImageTextToText, AutoTokenizer
from workspace import Workspace

from rungway import jobs
from rungway.capture import checkpoints
from rungway.capture.checkpoints import source_digest, weights_digest
from rungway.capture.generation import vllm_backend
from rungway.capture.generation.records import Speaker
from rungway.capture.longrope import short_context, vllm_takes_long_factors
from rungway.capture.rtn import Rtn
from rungway.capture.rungs import GgufFile, Rung, Scope, Source, parse_quantizer
from rungway.capture.spans import load_tokenizer
from rungway.cluster.errors import InputError
from rungway.cluster.storage import Store
from rungway.cluster.units import Shard
from rungway.jobs.stages import engines
from rungway.jobs.stages.export import ExportTask, Weights
from rungway.jobs.stages.generate import SubstrateTask
from rungway.jobs.stages.model_references import ModelReference
from rungway.jobs.stages.worker import StageWorker

OTHER = {"name": "other", "checkpoint": "other"}
TEXT = "the cat sat on a mat and then it ran to see what was wrong"


def assert_refused(space, message):
    for command in (lambda: jobs.plan(space.path), space.run):
        with pytest.raises(InputError, match=message):
            command()
    assert not space.out.exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quant_method": "gptq", "bits": 4}, "`pip install -U gptqmodel optimum`"),
        ({"quant_method": "awq", "bits": 4}, "`pip install -U gptqmodel`"),
        ({"quant_method": "aqlm"}, "pip install aqlm"),
        ({"bits": 4, "group_size": 64}, "has no quant_method"),
    ],
)
@pytest.mark.parametrize("downloaded", [True, False])
def test_a_format_that_cannot_be_read_is_named_before_any_work(settings, message, downloaded, tmp_path):
    space = Workspace(tmp_path, items=1, rungs=["fp32", OTHER])
    edit_config(save_tiny(tmp_path / "other"), quantization_config=settings)
    if not downloaded:
        (tmp_path / "other/model.safetensors").unlink()
    assert_refused(space, f"rungs: other: .*{message}")


def test_unused_and_torn_weights_are_named_before_any_work(tmp_path):
    space = Workspace(tmp_path, items=1, rungs=["fp32", OTHER], layers=[0])
    add_tensors(save_tiny(tmp_path / "other"), "model.layers.1.mlp.up_proj.weight_scale")
    assert jobs.plan(space.path)["shards"]
    space.configure(layers=[1])
    assert_refused(space, r"rungs: other: the checkpoint holds model\.layers\.1\.mlp\.up_proj\.weight_scale")
    (tmp_path / "other/model.safetensors").write_bytes(b"version https://git-lfs")
    assert_refused(space, "rungs: other: its weights cannot be read")


def test_a_hub_models_weights_are_checked_as_soon_as_they_are_downloaded(tmp_path, monkeypatch):
    space = Workspace(tmp_path, items=1, rungs=["fp32", {"name": "other", "checkpoint": "org/other"}])
    hub = add_tensors(save_tiny(tmp_path / "hub"), "model.layers.0.mlp.up_proj.weight_scale")
    (snapshot := tmp_path / "snapshot").mkdir()

    def download(_repository, _revision, patterns):
        for path in checkpoints.matching(hub, patterns):
            shutil.copy(path, snapshot)
        return snapshot

    monkeypatch.setattr(checkpoints, "_download", download)
    assert jobs.plan(space.path)["shards"]
    with pytest.raises(InputError, match="rungs: other: the checkpoint holds"):
        space.run()
    assert not space.out.exists()


def test_a_study_names_the_rung_or_judge_that_its_engine_cannot_load(tmp_path, monkeypatch):
    study = StudyFolder(tmp_path, rungs=["fp32", OTHER])
    save_quantized(tmp_path / "other", "nf4", tiny_model(max_position_embeddings=4096))
    assert jobs.plan(study.path)["turns"]
    monkeypatch.setattr(engines, "find_spec", lambda _name: True)
    study.configure(generation={"engine": "vllm", "max_tokens": 8})
    assert_refused(study, "rungs: other: vLLM cannot load its bitsandbytes format; set generation.engine")
    study.configure(rungs=["fp32", "rtn-w4"], judge={"model": "other", "engine": "vllm"})
    assert_refused(study, "judge: model: other: vLLM cannot load its bitsandbytes format; set judge.engine")

    edit_config(tmp_path / "other", quantization_config={"quant_method": "awq", "bits": 4})
    assert jobs.plan(study.path)["turns"]  # vLLM needs no library for it
    study.configure(judge={"model": "other", "engine": "transformers"})
    assert_refused(study, "judge: model: other: .*pip install -U gptqmodel")
    monkeypatch.setattr(engines, "find_spec", lambda _name: None)
    study.configure(judge={"model": "model"})
    assert_refused(study, "generation: .*uv sync --extra vllm")


def test_a_study_names_a_rung_that_lacks_a_tensor_in_any_layer(tmp_path):
    study = StudyFolder(tmp_path, rungs=["fp32", OTHER])
    edit_config(save_tiny(tmp_path / "other"), tie_word_embeddings=False)
    assert_refused(study, r"rungs: other: the checkpoint lacks lm_head\.weight")


@needs_vllm
def test_the_formats_that_vllm_loads_are_its_own_list():
    vllm_backend.import_vllm()
    from vllm.config.quantization import _ONLINE_SHORTHANDS
    from vllm.model_executor.layers.quantization import QUANTIZATION_METHODS

    assert {*vllm_backend.FORMATS} ^ {*QUANTIZATION_METHODS} <= {"auto-round", "online", *_ONLINE_SHORTHANDS}


def test_a_model_that_ships_tekken_keeps_its_offsets_and_template(tmp_path):
    save_tiny(tmp_path, "mistral")
    shutil.copy(files("mistral_common") / "data/tekken_240911.json", tmp_path / "tekken.json")
    tokenizer = load_tokenizer(tmp_path)
    assert tokenizer.chat_template == tiny_tokenizer().chat_template
    assert tokenizer(TEXT, return_offsets_mapping=True) == tiny_tokenizer()(TEXT, return_offsets_mapping=True)


def test_a_template_that_only_the_processor_holds_is_used(tmp_path):
    tiny_tokenizer(None).save_pretrained(tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": "{{ messages[0].content }}!"}))
    assert load_tokenizer(tmp_path).apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False) == "Hi!"


def worked(task, store):
    with closing(StageWorker()) as worker:
        return worker.run(task, Shard(0, 0, 1), store)


def compared(weights, store, engine="transformers", **changes):
    """The log-probabilities of a text, as a study's generating and capturing engines read it."""
    speaker = replace(Speaker(engine, None, None, "float32", context=1000), **changes)
    model = ModelReference(speaker, weights, weights.rung.source, captured=True)
    output = worked(SubstrateTask("read", model, weights, [TEXT]), store)
    return [torch.tensor(side[0]["logprobs"]) for side in json.loads(output.files["read.json"]).values()]


@pytest.mark.parametrize("engine", ["transformers", pytest.param("vllm", marks=needs_vllm)])
@pytest.mark.parametrize("family", ["gemma3", "mistral3"])
def test_a_multimodal_model_is_exported_with_all_its_files_and_generates(family, engine, tmp_path):
    if engine == "vllm":
        pytest.importorskip("torchvision")
    source, store = tmp_path / "source", Store(tmp_path / "out")
    model = tiny_multimodal(family, head_dim=32)
    model.save_pretrained(source)
    tiny_tokenizer({"default": "{{ messages }}", "tool_use": "{{ tools }}"}).save_pretrained(source)
    for name in ("preprocessor_config.json", "processor_config.json", "params.json"):
        (source / name).write_text("{}")
    shutil.copy(files("mistral_common") / "data/tekken_240911.json", source / "tekken.json")
    rung = Rung("rtn-w4", Source(str(source)), "float32", Rtn(4))
    output = worked(ExportTask("rung", Weights(rung, weights_digest(source)), 1), store)
    for key, data in output.files.items():
        store.put(key, data)
    kept = {path.relative_to(source).as_posix() for path in source.rglob("*.*")} - {"params.json"}
    assert set(output.files) == {f"rung/{name}" for name in kept}
    assert AutoTokenizer.from_pretrained(store.folder / "rung", mistral_format=False).chat_template["tool_use"]

    for module in model.get_decoder().layers.modules():
        if isinstance(module, torch.nn.Linear):
            module.weight.data = plain_rtn(module.weight, 4)
    exported = AutoModelForImageTextToText.from_pretrained(store.folder / "rung")
    torch.testing.assert_close(exported.state_dict(), model.state_dict(), rtol=0, atol=0)
    weights = Weights(rung, output.facts["digest"], sorted(output.files))
    tokens = torch.tensor(tiny_tokenizer()(TEXT).input_ids)
    expected = model(input_ids=tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])[:, 0]
    for found in compared(weights, store, engine):
        torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)

    remote = SimpleNamespace(store=SimpleNamespace(folder=None), read=store.get)
    with ExitStack() as stack:
        fetched = weights.fetched(remote, stack)
        assert load_tokenizer(fetched.source.folder).chat_template["tool_use"]


@pytest.mark.parametrize("from_file", [True, False])
def test_a_gguf_file_and_a_scoped_rung_are_exported_for_a_study_and_generate(from_file, tmp_path):
    source, store = tmp_path / "source", Store(tmp_path / "out")
    model = tiny_model("qwen3", head_dim=16, num_attention_heads=4)
    model.save_pretrained(source)
    tiny_tokenizer().save_pretrained(source)
    rung = Rung("part", Source(str(source)), "float32", parse_quantizer("q4_0"), Scope(layers=(1,)))
    path = write_gguf(tmp_path / "m.gguf", model, lambda name: "Q4_0" if ".layers.1." in name else "F32")
    if from_file:
        rung = Rung("file", Source(str(source), gguf=GgufFile(str(path))), "float32")
    output = worked(ExportTask("rung", Weights(rung, source_digest(rung.source)), 1), store)
    for key, data in output.files.items():
        store.put(key, data)
    for weight in (weight for weight in model.model.layers[1].parameters() if weight.ndim > 1):
        kind = gguf.GGMLQuantizationType.Q4_0
        weight.data = torch.from_numpy(gguf.dequantize(gguf.quantize(weight.detach().numpy(), kind), kind))
    tokens = torch.tensor(tiny_tokenizer()(TEXT).input_ids)
    expected = model(input_ids=tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])[:, 0]
    for found in compared(Weights(rung, output.facts["digest"], sorted(output.files)), store):
        torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)


def save_longrope(folder, original):
    rope = LONGROPE | {"short_factor": [1.0] * 16, "long_factor": [4.0] * 16}
    shape = {"hidden_size": 128, "head_dim": 32, "sliding_window": None, "max_position_embeddings": 4096}
    tiny_model("phi3", **shape, original_max_position_embeddings=original, rope_parameters=rope).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return Weights(Rung("fp32", Source(str(folder)), "float32"), weights_digest(folder))


@needs_vllm
def test_vllm_and_capture_use_the_same_longrope_factors(tmp_path):
    weights = save_longrope(tmp_path / "model", 128)
    generating, capturing = compared(weights, Store(tmp_path / "out"), "vllm", vllm={"max_model_len": 2048})
    torch.testing.assert_close(generating, capturing, atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("context", "settings", "long"),
    [
        (1000, {}, True),
        (128, {}, False),
        (100, {"max_model_len": 129}, True),
        (1000, {"max_model_len": 64}, False),
        (1000, {"max_model_len": -1}, False),
    ],
)
def test_a_rung_never_gives_vllm_a_context_that_takes_the_long_factors(context, settings, long, tmp_path, monkeypatch):
    def talker(speaker):
        raise StopIteration(speaker)

    weights = save_longrope(tmp_path, 128)
    assert vllm_takes_long_factors(tmp_path, context, settings) == long
    monkeypatch.setattr("rungway.capture.generation.talker.Talker", talker)
    with pytest.raises(StopIteration) as started:
        compared(weights, Store(tmp_path / "out"), "vllm", context=context, vllm=settings)
    speaker = started.value.value
    assert 0 < speaker.vllm.get("max_model_len", speaker.context) <= 128


def test_longrope_is_told_from_published_configs(tmp_path):
    assert short_context(save_tiny(tmp_path, "phi3")) == FAMILIES["phi3"]["original_max_position_embeddings"]
    published = {"type": "su", "short_factor": [1], "long_factor": [4]}
    assert short_context(edit_config(tmp_path, rope_parameters=None, rope_scaling=published)) == 100
    assert not vllm_takes_long_factors(save_tiny(tmp_path, "llama"), 10**6, {})


def test_conversations_that_would_need_both_longrope_factors_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "find_spec", lambda _name: True)
    study = StudyFolder(tmp_path, generation={"engine": "vllm", "max_tokens": 8})
    save_longrope(study.model, 300)
    assert jobs.plan(study.path)["turns"]
    study.configure(generation={"engine": "vllm", "max_tokens": 100})
    assert_refused(study, "beyond 300 this LongRoPE model .* lower generation.max_tokens")
