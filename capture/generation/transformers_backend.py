"""Batched generation on transformers' own models."""

import logging
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from ..devices import device_name, free_memory
from ..engine import is_out_of_memory
from ..errors import Unusable
from ..formats import mixes_rows
from ..layers import text_device
from ..models import read
from ..proof import PlainPass
from ..rungs import Steering
from ..steering import steered
from .backend import Keep, Reply, Request, Then, keep_nothing
from .constraints import Constraints
from .logits import check_finite, draw, echo_of, widen_products
from .prefixes import Prefixes, Tokens, cache_argument, forward
from .records import Echo, Sampling

MOST_ROWS = {"cuda": 512, "cpu": 128}
PASS_TOKENS = {"cuda": 16_384, "cpu": 1_024}
CPU_CACHE_BYTES = 2**30

log = logging.getLogger(__name__)


def check_generates(model: Any) -> None:
    config = model.config.get_text_config()
    if not cache_argument(model) or not hasattr(config, "num_attention_heads"):
        raise Unusable(f"the transformers engine cannot run {config.model_type} models; use vllm or a server")


class TransformersBackend:
    def __init__(self, weights: str, dtype: str, context: int | None, tokenizer: Any) -> None:
        gpus = [torch.device("cuda", n) for n in range(torch.cuda.device_count())]
        self._model = model = read(weights, dtype, gpus)
        check_generates(model)
        self._device = text_device(model)
        config = model.config.get_text_config()
        kind = self._device.type
        rope = getattr(config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":  # one longer row would change the frequencies of all, cached or not
            context = min(filter(None, [context, rope["original_max_position_embeddings"]]))
        self.context = context
        self.facts: dict[str, Any] = {
            "engine": "transformers",
            "version": transformers.__version__,
            "device": device_name(bool(gpus)),
            "dtype": str(model.dtype).removeprefix("torch."),
        }
        layers = DynamicCache(config=config).layers
        self._plain = all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)
        self._prefixes, self._constraints = Prefixes(model, PASS_TOKENS[kind]), Constraints(tokenizer)
        # A quarter of what is free: the cache is copied as rows finish, and a pass needs room too.
        budget = sum(map(free_memory, gpus)) // 4 if gpus else CPU_CACHE_BYTES
        self._most_rows, self._most_tokens = MOST_ROWS[kind], budget // _bytes_per_token(config, model.dtype)
        plain = PlainPass(model, context)
        widen_products(model)
        if not mixes_rows(model):  # such a model is meant to round a batch otherwise than one text
            plain.prove(
                lambda _outputs: self._step_through(plain), "generation on transformers", f"the model {weights}"
            )

    @torch.inference_mode()
    def run(self, requests: Sequence[Request], then: Then, keep: Keep = keep_nothing) -> None:
        waiting = deque(sorted(requests, key=lambda request: list(request.tokens)))
        try:
            while waiting:
                batch = self._take(waiting)
                try:
                    replies = self._generate(batch, keep)
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error) or len(batch) == 1:
                        raise
                    self._most_rows = len(batch) // 2
                    log.warning("Retrying with batches of %d, for lack of memory", self._most_rows)
                    self._prefixes.pass_tokens //= 2
                    self._prefixes.forget()
                    waiting.extendleft(reversed(batch))
                else:  # next turns go first, while their conversations' keys and values are still held
                    waiting.extendleft(reversed([*filter(None, map(then, batch, replies))]))
        finally:
            self._prefixes.forget()  # or the next call's rounding would depend on this one

    @torch.inference_mode()
    def echo(self, texts: Sequence[Sequence[int]]) -> list[Echo]:
        model = self._model
        return [
            echo_of(tokens, model(torch.tensor([tokens], device=self._device), use_cache=False).logits[0])
            for tokens in texts
        ]

    def steered(self, steering: Steering) -> AbstractContextManager[None]:
        """No keys or values outlast a call of `run`, so none that were computed otherwise can be reused."""
        return steered(self._model.get_decoder(), steering)

    def close(self) -> None:
        del self._model, self._prefixes

    def _step_through(self, plain: PlainPass) -> None:
        """Each judged token is a step of decoding, in one batch of prompts that share prefixes and differ in length."""
        tokens = plain.tokens.tolist()
        ends = range(plain.first_judged + 1, len(tokens) + 1)
        self.run([Request(end, tokens[:end], Sampling(0, 1, 1), 0, ()) for end in ends], lambda _request, _reply: None)

    def _take(self, waiting: deque[Request]) -> list[Request]:
        batch = [waiting.popleft()]
        sampling, longest = batch[0].sampling, len(batch[0].tokens)
        while waiting and len(batch) < self._most_rows and waiting[0].sampling == sampling:
            longest = max(longest, len(waiting[0].tokens))
            if (len(batch) + 1) * (longest + sampling.max_tokens) > self._most_tokens:
                break
            batch.append(waiting.popleft())
        return batch

    def _generate(self, batch: Sequence[Request], keep: Keep) -> list[Reply]:
        model, sampling = self._model, batch[0].sampling
        prompts = [tuple(request.tokens[:-1]) for request in batch]  # the last token is the first step's input
        cache = self._prefixes.prefill(prompts, sampling.max_tokens) if self._plain else self._prefill_states(prompts)
        start = max(map(len, prompts))
        lengths = torch.tensor([[len(prompt)] for prompt in prompts], device=self._device)
        mask = torch.arange(start + sampling.max_tokens, device=self._device) >= start - lengths
        tokens = torch.tensor([request.tokens[-1] for request in batch], device=self._device)
        # A stream of its own for each seed and prompt, so that items which share a seed share no luck.
        streams = [np.random.default_rng([request.seed % 2**64, *request.tokens]) for request in batch]
        matchers = [self._constraints.matcher(request) for request in batch]
        drawn: list[list[int]] = [[] for _ in batch]
        replies: dict[int, Reply] = {}
        rows = list(range(len(batch)))
        for step in range(sampling.max_tokens):
            logits = forward(model, cache, tokens[:, None], mask[:, : start + step + 1], lengths + step)
            check_finite(logits)
            self._constraints.restrict(logits, [None if row in replies else matchers[row] for row in rows])
            uniforms = torch.tensor([streams[row].random() for row in rows], dtype=torch.float64)
            tokens = draw(logits, sampling.temperature, sampling.top_p, uniforms).to(self._device)
            for place, (row, token) in enumerate(zip(rows, tokens.tolist(), strict=True)):
                if row in replies:
                    continue
                drawn[row].append(token)
                if (stopped := token in batch[row].stops) or step + 1 == sampling.max_tokens:
                    replies[row] = Reply(drawn[row], "stop" if stopped else "length")
                    keep(batch[row], replies[row])
                    if self._plain:
                        self._prefixes.remember((*batch[row].tokens, *drawn[row][:-1]), cache, place, start + step + 1)
                elif matcher := matchers[row]:
                    matcher.consume_token(token)
            if not (live := [place for place, row in enumerate(rows) if row not in replies]):
                break
            if 8 * len(live) <= 7 * len(rows):  # dropping copies the cache, so it waits for an eighth to finish
                kept = torch.tensor(live, device=self._device)
                cache.reorder_cache(kept)
                rows, tokens, mask, lengths = [rows[place] for place in live], tokens[kept], mask[kept], lengths[kept]
        return [replies[row] for row in range(len(batch))]

    def _prefill_states(self, prompts: Sequence[Tokens]) -> Any:
        """For a model with recurrent layers, whose state cannot be cut at a prefix: only equal prompts share."""
        places = {prompt: place for place, prompt in enumerate(dict.fromkeys(prompts))}
        tokens = pad_sequence([torch.tensor(prompt) for prompt in places], batch_first=True, padding_side="left")
        positions = torch.arange(-tokens.shape[1], 0) + torch.tensor([[len(prompt)] for prompt in places])
        cache: Any = DynamicCache(config=self._model.config)
        forward(self._model, cache, tokens, positions >= 0, positions.clamp(min=0))
        cache.reorder_cache(torch.tensor([places[prompt] for prompt in prompts]))
        return cache


def _bytes_per_token(config: Any, dtype: torch.dtype) -> int:
    stated = config.to_dict()  # as attributes, those that vary by layer (Gemma 4) cannot be read
    heads = stated.get("num_key_value_heads") or config.num_attention_heads
    channels = stated.get("head_dim") or config.hidden_size // config.num_attention_heads
    return 2 * config.num_hidden_layers * heads * channels * dtype.itemsize
