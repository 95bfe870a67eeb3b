import numpy as np
import pytest
import torch
from tiny import plain_rung, save_tiny, tiny_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from rungway.capture import attention, export
from rungway.capture.checkpoints import weights_digest
from rungway.capture.errors import Unusable
from rungway.capture.models import load_model
from rungway.capture.rtn import Rtn
from rungway.capture.rungs import Rung, Source
from rungway.capture.substrate import echo_by_capture

CPU = [torch.device("cpu")]
TEXTS = [list(range(5, 45)), [5, 6, 7, 200, 9]]


def rung(folder, dtype, rounding=None):
    return Rung("rung", Source(str(folder)), dtype, rounding)


@pytest.mark.parametrize("family", ["llama", "gpt2", "qwen3_moe"])
def test_an_export_is_the_rung_that_capture_loads_and_the_same_bytes_each_time(family, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "FILE_SIZE", "100KB")
    source = save_tiny(tmp_path / "source", family)
    rounded, before = rung(source, "bfloat16", Rtn(4, 48)), weights_digest(source)
    model, counts = load_model(source, rounded, CPU, 2)
    assert export.export(source, rounded, tmp_path / "a") == export.export(source, rounded, tmp_path / "b") == counts
    assert weights_digest(tmp_path / "a") == weights_digest(tmp_path / "b") != before == weights_digest(source)
    assert len(list((tmp_path / "a").glob("*.safetensors"))) > 1
    exported = AutoModelForCausalLM.from_pretrained(tmp_path / "a", dtype="auto")
    torch.testing.assert_close(exported.get_decoder().state_dict(), model.get_decoder().state_dict(), rtol=0, atol=0)
    assert torch.equal(exported.lm_head.weight, tiny_model(family).lm_head.weight.bfloat16())
    assert AutoTokenizer.from_pretrained(tmp_path / "a").chat_template
    with pytest.raises(Unusable, match="overwrite"):
        export.export(source, rounded, source)


@pytest.mark.parametrize(
    ("family", "changes", "bits"),
    [
        ("llama", {}, 3),
        ("gemma2", {"final_logit_softcapping": 2.0}, None),
        ("granite", {"logits_scaling": 4.0}, None),
        ("gpt2", {}, None),
        ("bloom", {}, None),
    ],
)
def test_an_echo_by_capture_is_a_plain_pass(family, changes, bits, tmp_path):
    tiny_model(family, **changes).save_pretrained(tmp_path)
    model = plain_rung(tmp_path, bits=bits)
    echoes = echo_by_capture(tmp_path, rung(tmp_path, "float32", bits and Rtn(bits)), TEXTS, CPU)
    for tokens, echo in zip(TEXTS, echoes, strict=True):
        expected = model(torch.tensor([tokens])).logits[0, :-1].log_softmax(-1).detach()
        np.testing.assert_allclose(echo.logprobs, expected[range(len(expected)), tokens[1:]], atol=1e-3)
        assert (echo.tokens, echo.likeliest) == (tokens, expected.argmax(-1).tolist())


def test_a_fault_in_packed_attention_shows_in_the_echo(tmp_path, monkeypatch):
    reference = rung(save_tiny(tmp_path), "float32")
    sound, real = echo_by_capture(tmp_path, reference, TEXTS, CPU), attention.packed_attention
    monkeypatch.setattr(attention, "packed_attention", lambda *args, **kwargs: -real(*args, **kwargs))
    assert echo_by_capture(tmp_path, reference, TEXTS, CPU)[0].likeliest != sound[0].likeliest
