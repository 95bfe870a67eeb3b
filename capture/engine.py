"""Replays token sequences through a decoder, and pools chosen layers' outputs on the device."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from .attention import PACKED, laid_out
from .devices import device_name, has_kernels, upload, wait_for
from .formats import has_schemes, quantizes_queries, rounds_activations
from .gating import fuse_gating
from .hooks import hooked
from .layers import WideProducts, compile_layer, decoder_layers, in_blocks, text_device
from .pack_layout import PackLayout
from .packing import Pack, TokenSequence, packs, padded_batches
from .pooling import Captured, CaptureOptions, Pooler
from .progress import progress

# Families whose attention is fully described by what they pass to the attention function. Each has a test.
DENSE = (
    "gemma",
    "gemma2",
    "gemma3_text",
    "gpt2",
    "granite",
    "llama",
    "mistral",
    "olmo2",
    "phi3",
    "qwen2",
    "qwen3",
    "smollm3",
)
PACKABLE = (*DENSE, "mixtral", "qwen3_moe")
PACK_TOKENS = {"cuda": 32_768, "cpu": 4_096}
FEWEST_GPU_ROWS = 2_048  # below this cuBLAS splits its sums, and a row's rounding would depend on its pack

log = logging.getLogger(__name__)


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)


class Engine:
    """Takes over a decoder (a transformers model without its head) for capture at `layers`."""

    def __init__(
        self,
        decoder: Any,
        layers: Sequence[int],
        compiled: bool = False,
        *,
        dtype: torch.dtype | None = None,
        device: torch.device | None = None,
        unbatched: bool = False,
    ) -> None:
        """`dtype` and `device` are those that it computes in and on, where its weights do not tell.

        `unbatched` runs each sequence alone, for a model whose code may read a token's place in the batch.
        """
        self.decoder, self.layers = decoder, list(layers)
        config = decoder.config
        self.device = device or text_device(decoder)
        self.dtype = dtype or decoder.dtype
        self.pack_tokens = PACK_TOKENS[self.device.type]
        causal = getattr(config, "is_causal", True) and not getattr(config, "use_bidirectional_attention", False)
        # Where activations are rounded, only the plain pass's own arithmetic gives its result.
        self._unbatched = unbatched or rounds_activations(decoder)
        self._wide = WideProducts.helps(self.device, self.dtype) and not self._unbatched
        self.packed = causal and config.model_type in PACKABLE and not self._unbatched
        self._kernels = self.packed and has_kernels(self.device, self.dtype)
        plain = config.model_type in DENSE and not hasattr(config, "quantization_config") and not has_schemes(decoder)
        self._compilable = self._kernels and plain
        # For a CPU's cache, and so that a long sequence takes little memory in a wider dtype than the weights'.
        self._blockwise = self.packed and plain and (self.device.type == "cpu" or dtype is not None)
        if self.packed:
            config._attn_implementation = PACKED
        elif getattr(config, "attn_logit_softcapping", None) and not quantizes_queries(decoder):
            config._attn_implementation = "eager"  # the default kernel cannot soft-cap
        for layer in decoder_layers(decoder) if self._compilable else ():
            fuse_gating(layer, config)
        self.compiled = False
        self.set_compiled(compiled)

    def set_compiled(self, wanted: bool) -> None:
        """Compile the layers, where that is possible. It takes seconds, which a small job does not win back."""
        if not self._compilable or wanted == self.compiled:
            return
        self.compiled = wanted
        for layer in decoder_layers(self.decoder):
            vars(layer).pop("forward", None)
            if wanted:
                compile_layer(layer)
        if wanted:  # kernels are chosen for the first pack's size, so every process meets the same pack first
            progress.info("compiling the layers")
            self.capture([TokenSequence(np.full(256, token, np.int32), [(0, 1)]) for token in range(32)])

    @property
    def kernels(self) -> str:
        """How the numbers are computed, in words: two rungs that differ here differ in their rounding too."""
        if self._unbatched:
            return "unbatched"
        steps = ["packed" if self.packed else "padded", "triton" * self._kernels, "compiled" * self.compiled]
        return ", ".join(filter(None, steps))

    @property
    def setup(self) -> dict[str, Any]:
        """For a receipt."""
        return {
            "device": device_name(self.device.type == "cuda"),
            "kernels": self.kernels,
            "torch": str(torch.__version__),
            "transformers": transformers.__version__,
            "dtype": str(self.dtype).removeprefix("torch."),
            "pack_tokens": self.pack_tokens,
            "threads": torch.get_num_threads(),
        }

    def capture(self, replays: Sequence[TokenSequence], options: CaptureOptions | None = None) -> Captured:
        """Raises FloatingPointError if any value is not finite."""
        return self.in_packs(replays, partial(self.capture_packs, replays, options or CaptureOptions()))

    def in_packs[T](self, replays: Sequence[TokenSequence], work: Callable[[Iterator[Pack]], T]) -> T:
        """Out of memory halves the packs, and starts the work again."""
        while True:
            try:
                return work(self._packs(replays))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self.pack_tokens <= max(len(replay.tokens) for replay in replays):
                    raise
                self.pack_tokens //= 2
                log.warning("Retrying with packs of %d tokens, for lack of memory", self.pack_tokens)

    @torch.inference_mode()
    def capture_packs(
        self, replays: Sequence[TokenSequence], options: CaptureOptions, packs: Iterable[Pack]
    ) -> Captured:
        """The packs must hold every replay."""
        assert not (options.sites and self.compiled), "a compiled layer ignores hooks on its blocks"
        directions = None if options.directions is None else upload(options.directions, self.device)
        poolers = []
        for pack in packs:
            poolers.append(Pooler(pack, replays, options, directions, self.device))
            self._forward(pack, poolers[-1], options)
            progress.debug("capturing")
        wait_for(self.device)  # the only wait: packs queue up behind each other
        first_span = np.cumsum([0, *(len(replay.spans) for replay in replays)])
        captured = Captured()
        while poolers:
            poolers.pop().copy_into(captured, first_span)
        return captured

    def _packs(self, replays: Sequence[TokenSequence]) -> Iterator[Pack]:
        # LongRoPE changes its frequencies for a whole pass once any position in it is beyond this length.
        rope = getattr(self.decoder.config, "rope_parameters", None) or {}
        switch = rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else np.inf
        limit = 1 if self._unbatched else self.pack_tokens
        for long in (False, True):
            members = [i for i, replay in enumerate(replays) if (len(replay.tokens) > switch) == long]
            yield from (packs if self.packed else padded_batches)(replays, members, limit)

    def _forward(self, pack: Pack, pooler: Pooler, options: CaptureOptions) -> None:
        """The deepest layer's output may be right only in the rows that the pooler reads."""
        final: list[Tensor] = []
        take_final = final.append if options.on_final else None
        with hooked(self.decoder, self.layers, options.sites, pooler.take, take_final), ExitStack() as stack:
            for layer in decoder_layers(self.decoder) if self.device.type == "cpu" else ():  # a pack may take minutes
                stack.enter_context(layer.register_forward_pre_hook(lambda *_given: progress.debug("capturing")))
            deepest = len(decoder_layers(self.decoder)) - 1 if take_final else max(self.layers)
            for number, layer in enumerate(decoder_layers(self.decoder) if self._blockwise else ()):
                stack.enter_context(in_blocks(layer.get_submodule("mlp"), pooler.rows() if number == deepest else None))
            if self._wide:
                stack.enter_context(WideProducts())
            if self.packed:
                stack.enter_context(laid_out(PackLayout(pack.paths, pack.fresh)))
                positions = np.concatenate(
                    [np.arange(len(path) - n, len(path)) for path, n in zip(pack.paths, pack.fresh, strict=True)]
                )
                padding = (0, max(0, FEWEST_GPU_ROWS - len(positions)) if self._kernels else 0)
                inputs = {
                    "input_ids": np.pad(pack.tokens, padding)[None],
                    "position_ids": np.pad(positions, padding)[None],
                }
            else:
                mask = np.arange(pack.tokens.shape[1]) < np.array(pack.fresh)[:, None]
                inputs = {"input_ids": pack.tokens, "attention_mask": mask}
            self.decoder(
                **{name: upload(x.astype(np.int64), self.device) for name, x in inputs.items()}, use_cache=False
            )
        if final:  # only now, since a head runs the model's own forward pass and must not meet this one's hooks
            pooler.take_final(final.pop())
