"""From a decoder's final states to logits, through the model's own head, scaling and soft-capping."""

import copy
from contextlib import nullcontext
from typing import Any, Self
from unittest import mock

import torch
from torch import Tensor, nn

from .devices import bf16_products
from .errors import Unusable
from .layers import text_device, without_head

PROBE_TOKENS = 8
MOST_ERROR = 0.02  # of the plain pass's logits, which were rounded to its dtype


class Head:
    """Make it before an engine takes over the decoder. It is proved against the model's own forward pass.

    The product is not rounded to the model's dtype: a logit near 20 moves in steps of 0.125 in bf16, which alone would
    give as much KL as an 8-bit rung has.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._decoder = without_head(model.get_decoder())
        self._linear = linear = model.get_output_embeddings()
        self.device = text_device(model)
        # On several GPUs, accelerate wraps a checkpoint's head, and keeps its `forward` under this other name.
        self._method = "_old_forward" if hasattr(linear, "_hf_hook") else "forward"
        self._is_plain = getattr(getattr(linear, self._method), "__func__", None) is nn.Linear.forward
        on_cpu = self._is_plain and self.device.type == "cpu"
        self._wide = linear.weight.float() if on_cpu else None
        self._logits = torch.empty(0)  # on a CPU, memory this large would be mapped afresh for each block
        self._prove()

    def twin(self) -> Self:
        """The same weights, for logits that are needed at the same time as this one's."""
        other = copy.copy(self)
        other._logits = torch.empty(0)
        return other

    @torch.inference_mode()
    def __call__(self, states: Tensor) -> Tensor:
        """(row, hidden) to float32 (row, vocabulary), which the next call may overwrite."""
        output = copy.copy(self._output)
        output.last_hidden_state = states.to(self.device)[None]
        tokens = torch.zeros((1, len(states)), dtype=torch.long, device=self.device)
        product = mock.patch.object(self._linear, self._method, self._product) if self._is_plain else nullcontext()
        with mock.patch.object(self._decoder, "forward", lambda *_args, **_kwargs: output), product:
            return self._model(input_ids=tokens, use_cache=False).logits[0].float()

    def _product(self, hidden: Tensor) -> Tensor:
        weight = self._linear.weight
        if self._wide is not None:
            size = hidden.shape[1] * len(weight)
            if len(self._logits) < size:
                self._logits = torch.empty(size)
            with bf16_products() if weight.dtype == torch.bfloat16 else nullcontext():
                logits = torch.mm(hidden[0].float(), self._wide.T, out=self._logits[:size].view(-1, len(weight)))
        elif weight.dtype == torch.float32:
            logits = hidden[0] @ weight.T
        else:
            logits = torch.mm(hidden[0], weight.T, out_dtype=torch.float32)
        return logits[None] if self._linear.bias is None else logits.add_(self._linear.bias)[None]

    @torch.inference_mode()
    def _prove(self) -> None:
        """It also keeps the decoder's output, whose class differs between families."""
        outputs = []
        tokens = torch.arange(1, PROBE_TOKENS + 1, device=self.device)[None]
        with self._decoder.register_forward_hook(lambda _module, _inputs, output: outputs.append(output)):
            expected = self._model(input_ids=tokens, use_cache=False).logits[0].float()
        if len(outputs) != 1 or not hasattr(outputs[0], "last_hidden_state"):
            raise Unusable(f"rungway cannot find what a {type(self._model).__name__} gives its head; remove `outputs`")
        self._output = outputs[0]
        error = (self(self._output.last_hidden_state[0]) - expected).norm() / expected.norm()
        if error > MOST_ERROR:
            raise Unusable(
                f"the head alone differs from the model's own forward pass by {error:.1%}, so its outputs would be "
                "wrong; remove `outputs`, and report this model to rungway"
            )
