"""A capture config made on the spot: random weights, and a tokenizer that has a word for each token."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from transformers import AutoConfig, AutoModelForCausalLM, logging

from .workload import Conversation, study_workload

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
TINY = {"vocab_size": 1000, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "head_dim": 16}
TINY |= {"num_attention_heads": 1, "num_key_value_heads": 1}


def build_model(folder: Path, shape: Mapping[str, Any]) -> None:
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    logging.disable_progress_bar()
    torch.manual_seed(0)
    with torch.device(DEVICE):
        config = AutoConfig.for_model("qwen3", **shape)
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder / "model")
    words = Tokenizer(models.WordLevel({f"w{token}": token for token in range(config.vocab_size)}, "w0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    PreTrainedTokenizerFast(tokenizer_object=words, chat_template=template).save_pretrained(folder / "model")


def shortened(count: int, times: int) -> Iterator[Conversation]:
    """Conversations like the study's, but `times` shorter, and within the smallest vocabulary here."""
    study = study_workload(vocab=TINY["vocab_size"])
    rng = np.random.default_rng(0)
    for number in range(count):
        lengths = np.diff(np.ravel(study[number * 7 % len(study)].spans), prepend=0)
        spans = [(start, end) for start, end in np.cumsum(-(-lengths // times)).reshape(-1, 2).tolist()]
        yield Conversation(rng.integers(0, TINY["vocab_size"], spans[-1][1]).tolist(), spans)


def write_config(folder: Path, conversations: Iterable[Conversation], **keys: Any) -> None:
    with (folder / "chats.jsonl").open("w") as file:
        for number, (tokens, spans) in enumerate(conversations):
            pieces = np.split(np.array(tokens), np.ravel(spans)[:-1].tolist())
            texts = (" ".join(f"w{token}" for token in piece) for piece in pieces)
            messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
            file.write(json.dumps({"id": number, "item": number // 10, "messages": messages}) + "\n")
    config = {"kind": "capture", "model": "model", "transcripts": "chats.jsonl", **keys}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
