"""Formats that are made in memory by their own libraries: each weight gets the value that a checkpoint would hold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from .libraries import imported

if TYPE_CHECKING:
    from torch import Tensor


def _nf4(weight: "Tensor") -> "Tensor":
    functional = imported("bitsandbytes.functional")
    codes, state = functional.quantize_4bit(weight, blocksize=64, compress_statistics=False, quant_type="nf4")
    return functional.dequantize_4bit(codes, state).reshape(weight.shape)


def _compressed(preset: str, weight: "Tensor") -> "Tensor":
    """With scales from each group's extremes, as llm-compressor sets them when it has no calibration data."""
    from compressed_tensors.quantization import fake_quantize, preset_name_to_scheme
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    settings: Any = preset_name_to_scheme(preset, []).weights
    groups = weight.unflatten(-1, (-1, settings.group_size or weight.shape[-1]))
    overall = generate_gparam(weight.min(), weight.max()) if settings.strategy == "tensor_group" else None
    scale, zero = calculate_qparams(groups.amin(-1), groups.amax(-1), settings, overall)
    return fake_quantize(weight, scale, zero, settings, overall)


def _ggml(name: str, weight: "Tensor") -> "Tensor":
    import gguf
    import torch

    kind = gguf.GGMLQuantizationType[name]
    return torch.from_numpy(gguf.dequantize(gguf.quantize(weight.float().cpu().numpy(), kind), kind))


class _Recipe(NamedTuple):
    library: str
    rounded: Callable[["Tensor"], "Tensor"]
    bits: int
    group: int | None  # the weights that share a scale; None for a whole row
    scale_bits: int


_RECIPES = {
    "nf4": _Recipe("bitsandbytes", _nf4, 4, 64, 32),
    "fp8": _Recipe("compressed-tensors", partial(_compressed, "FP8_DYNAMIC"), 8, None, 16),
    "mxfp4": _Recipe("compressed-tensors", partial(_compressed, "MXFP4A16"), 4, 32, 8),
    "nvfp4": _Recipe("compressed-tensors", partial(_compressed, "NVFP4A16"), 4, 16, 8),
    "q8_0": _Recipe("gguf", partial(_ggml, "Q8_0"), 8, 32, 16),
    "q4_0": _Recipe("gguf", partial(_ggml, "Q4_0"), 4, 32, 16),
}


@dataclass(frozen=True)
class LibraryFormat:
    FORMS: ClassVar = tuple(_RECIPES)

    name: str

    @classmethod
    def parse(cls, name: str) -> Self | None:
        return cls(name) if name in _RECIPES else None

    @property
    def library(self) -> str:
        return _RECIPES[self.name].library

    def identity(self) -> dict[str, Any]:
        return {"format": self.name}

    def row_bits(self, width: int) -> float:
        recipe = _RECIPES[self.name]
        return width * recipe.bits + recipe.scale_bits * width / (recipe.group or width)

    def apply(self, weight: "Tensor") -> "Tensor":
        """A shorter last group stands alone, but for nf4, whose blocks run on from row to row."""
        import torch

        recipe = _RECIPES[self.name]
        width = weight.shape[-1]
        padding = -width % recipe.group if recipe.group and self.name != "nf4" else 0
        padded = torch.nn.functional.pad(weight, (0, padding)).contiguous()
        return recipe.rounded(padded)[:, :width].to(weight)
