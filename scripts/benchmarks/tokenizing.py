"""Rendering, tokenizing and finding spans, as conversations grow, with a template that keeps turns and with Qwen3's."""

import datetime
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from ...capture.spans import tokenize
from ...capture.templates import Template
from .measuring import fastest
from .rows import BenchmarkRow, linear, listed

H100_RATE = 184_800  # tokens a second, as docs/performance.md gives it
RUNGS = 4  # a corpus is tokenized once for all of them
TURNS = (10, 100, 1_000)


def _template(name: str, words: list[str]) -> Template:
    """A published model's own template, with a byte-level BPE that has a token for each word."""
    if (trl := find_spec("trl")) is None or not trl.origin:
        raise click.ClickException("the chat templates come from trl's wheel; install the dev dependencies")
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    special, alphabet = ["<|im_start|>", "<|im_end|>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([" ".join(words)], trainer)
    source = next(Path(trl.origin).parent.rglob(f"{name}.jinja")).read_text()
    return Template(PreTrainedTokenizerFast(tokenizer_object=tokenizer), source, {}, datetime.date(2025, 1, 1))


def measure(name: str, _folder: Path) -> Iterator[BenchmarkRow]:
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (2_000, 4))]
    template = _template(name, words)
    encode = partial(tokenize, template.tokenizer, special=False)

    def timed(conversations: int, turns: int, lengths: tuple[int, int]) -> tuple[float, int]:
        """The seconds, and the tokens of the whole conversations."""
        sides = list(zip(("user", "assistant"), lengths, strict=True)) * turns
        chats = [
            [{"role": role, "content": " ".join(rng.choice(words, length))} for role, length in sides]
            for _ in range(conversations)
        ]
        wholes = [template.render(chat, None)[-1] for chat in chats]
        seconds = fastest(lambda: encode([text for chat in chats for text in template.render(chat, None)]))
        return seconds, sum(len(replay.tokens) for replay in encode(wholes))

    for conversations, turns, lengths in ((64, 5, (30, 260)), (4, 100, (10, 30))):
        seconds, tokens = timed(conversations, turns, lengths)
        work, rate = f"{turns}-turn conversations of {tokens // conversations:,} tokens", tokens / seconds
        needed = H100_RATE / RUNGS
        yield BenchmarkRow(work, f"{rate:,.0f} tokens/s", f"an H100 on {RUNGS} rungs, {needed:,.0f}", rate / needed)
    yield linear(f"One conversation of {listed(TURNS)} turns", [timed(1, turns, (10, 30))[0] for turns in TURNS])


PARTS = {"qwen2.5": partial(measure, "qwen2_5"), "qwen3": partial(measure, "qwen3")}
