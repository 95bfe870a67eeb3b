"""Round-to-nearest fake quantization, to the same bits on CPU and GPU."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from .errors import Unusable

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_GROUP = 128
SCALE_BITS = 16  # as a checkpoint would store a scale


@dataclass(frozen=True)
class Rtn:
    """Rounding in groups along the input axis, by absmax or by both extremes. A shorter last group stands alone."""

    FORMS: ClassVar = ("rtn-wBITS", "rtn-wBITS-gGROUP", "rtn-wBITS-gGROUP-asym")

    bits: int
    group: int = DEFAULT_GROUP
    asymmetric: bool = False

    @classmethod
    def parse(cls, name: str) -> Self | None:
        match = re.fullmatch(r"rtn-w([0-9]{1,9})(?:-g([0-9]{1,9}))?(-asym)?", name)
        if not match:
            return None
        parsed = cls(int(match[1]), int(match[2] or DEFAULT_GROUP), bool(match[3]))
        if not 2 <= parsed.bits <= 16 or parsed.group < 1:
            raise Unusable(f"'{name}' cannot be built; use 2 to 16 bits and a group of 1 or more")
        return parsed

    @property
    def name(self) -> str:
        group = "" if self.group == DEFAULT_GROUP else f"-g{self.group}"
        return f"rtn-w{self.bits}{group}{'-asym' if self.asymmetric else ''}"

    @property
    def library(self) -> None:
        return None

    def identity(self) -> dict[str, Any]:
        return {"bits": self.bits, "group": self.group} | ({"asymmetric": True} if self.asymmetric else {})

    def row_bits(self, width: int) -> float:
        zero_point_bits = self.bits if self.asymmetric else 0
        return width * self.bits + -(-width // self.group) * (SCALE_BITS + zero_point_bits)

    def apply(self, weight: "Tensor") -> "Tensor":
        import torch

        width = weight.shape[-1]
        group = min(self.group, width)
        groups = torch.nn.functional.pad(weight.float(), (0, -width % group)).unflatten(-1, (-1, group))
        if self.asymmetric:
            qmax = 2**self.bits - 1
            low = groups.amin(-1, keepdim=True).clamp_(max=0)
            scale = _scale(groups.amax(-1, keepdim=True).clamp_(min=0) - low, qmax)
            zero = (-low / scale).round_()
            rounded = (groups / scale).round_().add_(zero).clamp_(0, qmax).sub_(zero).mul_(scale)
        else:
            qmax = 2 ** (self.bits - 1) - 1
            scale = _scale(groups.abs().amax(-1, keepdim=True), qmax)
            rounded = (groups / scale).round_().clamp_(-qmax, qmax).mul_(scale)
        return rounded.flatten(-2)[..., :width].to(weight.dtype)


def _scale(extent: "Tensor", qmax: int) -> "Tensor":
    import torch

    # Dividing by a Python number multiplies by its reciprocal on a GPU, which breaks exact ties differently.
    scale = extent / torch.full_like(extent, qmax)
    return torch.where(scale > 0, scale, 1)
