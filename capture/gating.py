"""SwiGLU's gate and up products and their activation as one kernel, on Hopper GPUs.

The two wide intermediate matrices then never reach memory.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .devices import prove_once

# Families whose MLP is exactly down(act(gate(x)) * up(x)).
GATED = ("granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3")


@torch.library.custom_op("rungway::gated_product", mutates_args=())
def gated_product(rows: Tensor, interleaved: Tensor) -> Tensor:
    """silu(rows @ gate.T) * (rows @ up.T), where the weight's rows alternate between gate and up."""
    from .gating_kernel import multiply

    with torch.cuda.device(rows.device):
        out = multiply(rows.contiguous(), interleaved, torch.cuda.get_device_properties().multi_processor_count)

    def plainly() -> Tensor:
        both = nn.functional.linear(rows[-256:], interleaved).float()
        return nn.functional.silu(both[:, 0::2]) * both[:, 1::2]

    prove_once(("gating", rows.dtype, interleaved.shape), out[-256:], plainly)
    return out


@gated_product.register_fake
def _(rows: Tensor, interleaved: Tensor) -> Tensor:
    return rows.new_empty(rows.shape[0], interleaved.shape[0] // 2)


class FusedGating(nn.Module):
    def __init__(self, mlp: Any) -> None:
        super().__init__()
        interleaved = torch.stack([mlp.gate_proj.weight.data, mlp.up_proj.weight.data], 1).flatten(0, 1)
        self.interleaved, self.down_proj = nn.Parameter(interleaved, requires_grad=False), mlp.down_proj

    def forward(self, hidden: Tensor) -> Tensor:
        if hidden.dtype == torch.float32:  # the kernel is for half precision
            both = nn.functional.linear(hidden, self.interleaved)
            return self.down_proj(nn.functional.silu(both[..., 0::2]).mul_(both[..., 1::2]))
        return self.down_proj(gated_product(hidden[0], self.interleaved)[None])


def fuse_gating(layer: Any, config: Any) -> None:
    """Replace a packed layer's MLP, if it is a plain SwiGLU on a Hopper GPU."""
    if config.model_type not in GATED or config.hidden_act != "silu" or isinstance(layer.mlp, FusedGating):
        return
    gate, up = layer.mlp.gate_proj, layer.mlp.up_proj
    if all(type(linear) is nn.Linear and linear.bias is None for linear in (gate, up)):
        aligned = gate.in_features % 8 == gate.out_features % 8 == 0  # the copy engine moves rows of 16 bytes
        if aligned and gate.weight.is_cuda and torch.cuda.get_device_capability(gate.weight.device)[0] == 9:
            layer.mlp = FusedGating(layer.mlp)
