"""The peer for `outputs` on a CPU: llama.cpp quantizes SmolLM2-135M, and measures its KL divergence on one text."""

import json
import os
import re
import subprocess
import time
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer

from .workload import TokenizedChat

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 512
CHUNKS = 8


class Measured(NamedTuple):
    file: Path
    chats: list[TokenizedChat]  # the very tokens that it read, with those that it scored as their spans
    kl: float
    flip_rate: float
    seconds: float  # of the pass over the quantized file
    reference_seconds: float
    stored_bytes: int


def measure(folder: Path) -> Measured:
    reference = folder / "f16.gguf"
    quantized = folder / "q4_0.gguf"
    logits = folder / "logits"
    text = folder / "text.txt"
    _write_gguf(reference)
    _run("llama-quantize", reference, quantized, "Q4_0")
    text.write_text(" ".join(topics["specialnames"].split()), encoding="utf-8")  # a chapter of Python's manual
    common = ("--threads", os.cpu_count(), "--ctx-size", CONTEXT, "--kl-divergence-base", logits)
    reference_seconds, _ = _run("llama-perplexity", "-m", reference, "-f", text, "--chunks", CHUNKS, *common)
    passes = [_run("llama-perplexity", "-m", quantized, "--kl-divergence", *common) for _ in range(2)]
    seconds, printed = min(passes)
    kl, same = (float(re.findall(rf"{name}:\s+([\d.]+)", printed)[-1]) for name in ("Mean +KLD", "Same top p"))
    tokens = np.fromfile(logits, np.int32, CHUNKS * CONTEXT, offset=20).reshape(CHUNKS, CONTEXT)  # after its header
    chunks = [TokenizedChat(chunk.tolist(), [(CONTEXT // 2 + 1, CONTEXT)]) for chunk in tokens]
    return Measured(quantized, chunks, kl, 1 - same / 100, seconds, reference_seconds, logits.stat().st_size)


def _run(*command: object) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, errors="replace")
    return time.perf_counter() - start, done.stdout + done.stderr


def _write_gguf(path: Path) -> None:
    """In 16 bits. Packages of llama.cpp come without its converter."""
    import gguf

    model: Any = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    config = model.config
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    writer.add_token_merges(list(map(" ".join, json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"])))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbouring rows
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(
            str(names.get_name(name, [".weight"])), (weight.half() if weight.ndim > 1 else weight).numpy()
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
