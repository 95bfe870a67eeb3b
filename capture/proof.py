"""Proves an engine against the model's own plain forward pass, on a short input.

Differences of rounding grow with depth, and a router's near tie can change a token wholly. So each layer is given the
plain pass's input, and is judged on its median token. It may differ by a little more than it does when every one of
its modules' outputs is moved by one unit in the last place.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .engine import Engine
from .errors import Unusable
from .hooks import Reached
from .layers import decoder_layers, hidden_states, text_device
from .loaded_models import alterations
from .packing import TokenSequence
from .pooling import CaptureOptions

PROBE_TOKENS = 40
FINEST_UNIT = 2**-15  # in float32, long sums in another order differ by many units in the last place
MARGIN = 2

_proofs: dict[tuple, set[bool]] = {}


class PlainPass:
    """Runs the whole `model` as transformers would, as far as its last layer. Make it before an engine takes over."""

    def __init__(self, model: Any, context: int | None = None) -> None:
        self._decoder = model.get_decoder()
        self.tokens = _probe(self._decoder, context)
        self.first_judged = 2 * len(self.tokens) // 5
        quantized = getattr(model, "is_quantized", False)
        # A quantizer's kernels may compute in bf16 whatever the model's dtype.
        unit = max(torch.finfo(torch.bfloat16 if quantized else self._decoder.dtype).eps, FINEST_UNIT)
        self._inputs: dict[int, Tensor] = {}
        self._outputs = self._run(model)
        with _jittered(decoder_layers(self._decoder), unit):
            noise = self._errors(self._run(model))
        self._allowed = MARGIN * (noise.nan_to_num(torch.inf) + unit)

    def prove_capture(self, engine: Engine, name: str) -> None:
        # The first shares a prefix with the probe and lies before it in a pack, where it must have no effect.
        neighbour = np.pad(self.tokens[: self.first_judged], (0, 8))
        replays = [TokenSequence(tokens, [(self.first_judged, len(tokens))]) for tokens in (neighbour, self.tokens)]

        def capture(outputs: dict[int, Tensor]) -> None:
            goes_on = len(decoder_layers(self._decoder)) > max(engine.layers) + 1
            options = CaptureOptions(token_vectors={1}, on_final=(lambda _members, _states: None) if goes_on else None)
            vectors = engine.capture(replays, options).token_vectors[1]
            for slot, layer in enumerate(engine.layers):
                outputs[layer][self.first_judged :] = torch.from_numpy(vectors[:, slot])

        self.prove(capture, f"the capture engine ({engine.kernels})", name)

    def prove(self, run: Callable[[dict[int, Tensor]], None], engine: str, name: str) -> None:
        """`run` must put `tokens` through the decoder, and no other token but 0. It is given the layers' outputs."""
        if not all(output.isfinite().all() for output in self._outputs.values()):
            return  # fp16 overflowed on these tokens, and the engines check their own results for that
        with self._watching() as outputs:
            run(outputs)
        for layer, (error, allowed) in enumerate(zip(self._errors(outputs), self._allowed, strict=True)):
            if not error <= allowed:
                raise Unusable(
                    f"{name}: {engine} differs from the model's own forward pass by {error:.2%} at layer {layer} on "
                    f"{text_device(self._decoder)}, where rounding explains {allowed:.2%}; its numbers would be wrong, "
                    "so use another checkpoint, dtype or device, and report this model to rungway"
                )

    @torch.inference_mode()
    def _run(self, model: Any) -> dict[int, Tensor]:
        def stop(*_given: object) -> None:
            raise Reached  # the head and the deeper layers may not be loaded

        tokens = torch.tensor(self.tokens[None], dtype=torch.long, device=text_device(model))
        last = decoder_layers(self._decoder)[-1]
        with self._watching() as outputs, last.register_forward_hook(stop), suppress(Reached):
            model(input_ids=tokens, use_cache=False)
        return outputs

    def _errors(self, outputs: dict[int, Tensor]) -> Tensor:
        """Each layer's relative error on its median token. A token that never came is not a number."""
        errors = []
        for layer, whole in self._outputs.items():
            expected = whole[self.first_judged :].flatten(1)
            found = outputs.get(layer, whole * torch.nan)[self.first_judged :].flatten(1)
            errors.append(((found - expected).norm(dim=1) / expected.norm(dim=1).clamp(min=1e-30)).median())
        return torch.stack(errors)

    @contextmanager
    def _watching(self) -> Iterator[dict[int, Tensor]]:
        """Gather each layer's outputs for the probe's tokens. After the first pass, it gets that pass's inputs."""
        outputs: dict[int, Tensor] = {}
        probe = torch.from_numpy(self.tokens)
        rows: Any = (0, slice(None))  # where the probe's tokens lie in this pass
        places = torch.arange(len(probe))  # and which they are

        def on_tokens(_embeddings: nn.Module, args: tuple) -> None:
            nonlocal rows, places
            *rows, places = (args[0].cpu()[..., None] == probe).nonzero(as_tuple=True)
            rows = tuple(rows)

        def on_input(layer: int, _module: nn.Module, args: tuple, kwargs: dict) -> Any:
            hidden = (args[0] if args else kwargs["hidden_states"]).clone()
            if layer not in self._inputs:
                self._inputs[layer] = hidden[rows].cpu()
                return None
            hidden[rows] = self._inputs[layer][places].to(hidden)
            return ((hidden, *args[1:]), kwargs) if args else (args, kwargs | {"hidden_states": hidden})

        def on_output(layer: int, _module: nn.Module, _args: tuple, output: Any) -> None:
            found = hidden_states(output)[rows].float().cpu()
            if layer not in outputs:
                outputs[layer] = found.new_full((len(probe), *found.shape[1:]), torch.nan)
            outputs[layer][places] = found

        with ExitStack() as stack, torch.inference_mode():
            stack.enter_context(self._decoder.get_input_embeddings().register_forward_pre_hook(on_tokens))
            for number, layer in enumerate(decoder_layers(self._decoder)):
                stack.enter_context(layer.register_forward_hook(partial(on_output, number)))
                if number:  # the first keeps the engine's own embeddings
                    stack.enter_context(layer.register_forward_pre_hook(partial(on_input, number), with_kwargs=True))
            yield outputs


def proofs_of_its_like(model: Any, layers: Sequence[int]) -> set[bool]:
    """Whether compiled, for each engine that this process has proved on a model that differs at most in its weights.

    The caller adds to it. A model with hooks or modules of its user's has no like.
    """
    if any(alterations(model)):
        return set()
    decoder = model.get_decoder()
    depth = len(decoder_layers(decoder))
    key = (type(model), model.config.to_json_string(use_diff=False), decoder.dtype, text_device(model), depth, *layers)
    return _proofs.setdefault(key, set())


def _probe(decoder: Any, context: int | None) -> np.ndarray:
    """Tokens that all differ, so that each can be told by its id. Special tokens lie at a vocabulary's two ends."""
    vocabulary = decoder.get_input_embeddings().num_embeddings
    ordinary = np.arange(1 + vocabulary // 16, max(vocabulary // 2, min(vocabulary, 64)), dtype=np.int32)
    limit = context or getattr(decoder.config, "max_position_embeddings", None) or -1
    length = limit - 1 if 1 < limit <= PROBE_TOKENS else PROBE_TOKENS
    return np.random.default_rng(0).permutation(ordinary)[:length]


@contextmanager
def _jittered(layers: nn.Module, unit: float) -> Iterator[None]:
    """Move each value that a module of these layers gives up or down by `unit` of itself."""
    generator = torch.Generator().manual_seed(0)

    def jitter(_module: nn.Module, _args: tuple, output: Any) -> Any:
        if not isinstance(output, Tensor) or not output.is_floating_point():
            return None
        signs = 2 * torch.randint(2, output.shape, generator=generator, dtype=torch.int8) - 1
        return (output.float() * (1 + unit * signs.to(output.device))).to(output.dtype)

    with ExitStack() as stack:
        for module in layers.modules():
            if not list(module.children()):
                stack.enter_context(module.register_forward_hook(jitter))
        yield
