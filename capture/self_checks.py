"""Tries this machine's engines on a tiny random model, against a plain pass. A check says what it saw or raises."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast, logging

from .devices import device_name, release_memory
from .engine import Engine
from .errors import Unusable
from .generation.backend import Reply, Request
from .generation.records import Sampling, Speaker
from .generation.vllm_backend import VllmBackend
from .packing import TokenSequence
from .pooling import CaptureOptions

# Heads as wide as a real model's, so that the same kernels are chosen, and weights that make attention far from even.
SHAPE = {
    "vocab_size": 512,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "initializer_range": 0.05,
}
LAYER = 1
MOST_ERROR = 0.04  # of a token's vector; bf16 rounding gives about 0.01
MOST_LOGPROB_ERROR = 0.05  # on average


def random_model(shape: Mapping[str, Any], device: str) -> Any:
    torch.manual_seed(0)
    with torch.device(device):
        return AutoModelForCausalLM.from_config(AutoConfig.for_model("qwen3", **shape), dtype=torch.bfloat16).eval()


def save_with_tokenizer(model: Any, folder: Path) -> None:
    """The tokenizer has a word for each token: w0, w1 and so on."""
    logging.disable_progress_bar()
    model.save_pretrained(folder)
    words = Tokenizer(models.WordLevel({f"w{token}": token for token in range(model.config.vocab_size)}, "w0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    PreTrainedTokenizerFast(tokenizer_object=words, chat_template=template).save_pretrained(folder)


def check_capture(on_gpu: bool) -> str:
    """Sequences that share a prefix in one pack, with and without compiling."""
    device = "cuda" if on_gpu else "cpu"
    decoder = random_model(SHAPE, device).requires_grad_(False).get_decoder()
    first, second = np.random.default_rng(0).integers(SHAPE["vocab_size"], size=(2, 400), dtype=np.int32)
    texts = [first, np.concatenate([first[:150], second[:130]]), second]
    passes = (decoder(torch.tensor(x[None], device=device).long(), output_hidden_states=True) for x in texts)
    expected = np.concatenate([x.hidden_states[LAYER + 1][0, 1:].float().cpu().numpy() for x in passes])
    engine, errors = Engine(decoder, [LAYER]), {}
    for compiled in (False, True):
        engine.set_compiled(compiled)
        captured = engine.capture(
            [TokenSequence(x, [(1, len(x))]) for x in texts], CaptureOptions(token_vectors={0, 1, 2})
        )
        found = np.concatenate([captured.token_vectors[number][:, 0] for number in range(len(texts))])
        error = (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()
        if not error <= MOST_ERROR:
            raise Unusable(
                f"capture ({engine.kernels}) differs from a plain pass by {error:.1%} on {device_name(on_gpu)}; "
                "do not use this device with these versions of torch and Triton, and report it to rungway"
            )
        errors[engine.kernels] = error
    del engine, decoder
    release_memory()
    return f"{device_name(on_gpu)} is within {max(errors.values()):.1%} of a plain pass ({'; '.join(errors)})"


def check_vllm(scratch: Path) -> str:
    model = random_model(SHAPE, "cpu")
    save_with_tokenizer(model, scratch)
    tokens = torch.randint(SHAPE["vocab_size"], (64,))
    with torch.inference_mode():
        expected = model.float()(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])[:, 0]
    engine = VllmBackend(Speaker("vllm", str(scratch), str(scratch), context=256, vllm={"enforce_eager": True}), 256)
    replies: list[Reply] = []
    try:
        (echo,) = engine.echo([tokens.tolist()])
        engine.run([Request(0, tokens.tolist(), Sampling(max_tokens=4), 0, ())], lambda _, x: replies.append(x))
    finally:
        engine.close()
    error = float((torch.tensor(echo.logprobs) - expected).abs().mean())
    if not error <= MOST_LOGPROB_ERROR or len(replies[0].tokens) != 4:
        raise Unusable(
            f"vLLM's log-probabilities differ from a plain pass's by {error:.2f}, and it gave "
            f"{len(replies[0].tokens)} of 4 tokens; reinstall it, or set `engine: transformers`"
        )
    return f"vLLM {engine.facts['version']} generates, and its log-probabilities are within {error:.3f} of a plain pass"
