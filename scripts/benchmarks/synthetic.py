"""A capture config made on the spot: random weights, and a tokenizer that has a word for each token."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from ...capture.self_checks import random_model, save_with_tokenizer
from ...jobs import init
from .workload import TokenizedChat, study_workload

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
TINY = {"vocab_size": 1000, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "head_dim": 16}
TINY |= {"num_attention_heads": 1, "num_key_value_heads": 1}
CHATML = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def build_model(folder: Path, shape: Mapping[str, Any]) -> None:
    save_with_tokenizer(random_model(shape, DEVICE), folder / "model")


def shortened(count: int, times: int) -> Iterator[TokenizedChat]:
    """Conversations like the study's, but `times` shorter, and within the smallest vocabulary here."""
    study = study_workload(vocab=TINY["vocab_size"])
    rng = np.random.default_rng(0)
    for number in range(count):
        lengths = np.diff(np.ravel(study[number * 7 % len(study)].spans), prepend=0)
        spans = [(start, end) for start, end in np.cumsum(-(-lengths // times)).reshape(-1, 2).tolist()]
        yield TokenizedChat(rng.integers(0, TINY["vocab_size"], spans[-1][1]).tolist(), spans)


def write_config(folder: Path, conversations: Iterable[TokenizedChat], **keys: Any) -> None:
    with (folder / "chats.jsonl").open("w") as file:
        for number, (tokens, spans) in enumerate(conversations):
            pieces = np.split(np.array(tokens), np.ravel(spans)[:-1].tolist())
            texts = (" ".join(f"w{token}" for token in piece) for piece in pieces)
            messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
            file.write(json.dumps({"id": number, "item": number // 10, "messages": messages}) + "\n")
    config = {"kind": "capture", "model": "model", "transcripts": "chats.jsonl", **keys}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))


def write_study(folder: Path, judge: Mapping[str, Any]) -> None:
    """The example study, on a tiny model that reads and writes bytes, in many small shards."""
    init("study", folder)
    alphabet = ["<|start|>", "<|end|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    letters = Tokenizer(models.BPE({letter: token for token, letter in enumerate(alphabet)}, []))
    letters.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    letters.decoder = decoders.ByteLevel()
    letters.add_special_tokens(alphabet[:2])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=letters, eos_token="<|end|>", chat_template=CHATML)
    tokenizer.save_pretrained(folder / "model")
    random_model(TINY | {"vocab_size": len(alphabet)}, "cpu").save_pretrained(folder / "model")
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config |= {"model": "model", "rungs": ["fp32", "rtn-w4"], "layers": [0], "shard_size": 16, "judge": dict(judge)}
    config["generation"] |= {"engine": "transformers", "max_tokens": 16, "shard_size": 6}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
