"""Round-to-nearest fake quantization, to the same bits on CPU and GPU."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from .errors import Unusable

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_GROUP = 128


@dataclass(frozen=True)
class Rtn:
    """Symmetric absmax rounding in groups along the input axis. A shorter last group stands alone."""

    FORMS: ClassVar = ("rtn-wBITS", "rtn-wBITS-gGROUP")

    bits: int
    group: int = DEFAULT_GROUP

    @classmethod
    def parse(cls, name: str) -> Self | None:
        match = re.fullmatch(r"rtn-w([0-9]{1,9})(?:-g([0-9]{1,9}))?", name)
        if not match:
            return None
        parsed = cls(int(match[1]), int(match[2] or DEFAULT_GROUP))
        if not 2 <= parsed.bits <= 16 or parsed.group < 1:
            raise Unusable(f"'{name}' cannot be built; use 2 to 16 bits and a group of 1 or more")
        return parsed

    def identity(self) -> dict[str, Any]:
        return {"bits": self.bits, "group": self.group}

    def apply(self, weight: "Tensor") -> "Tensor":
        import torch

        width = weight.shape[-1]
        group = min(self.group, width)
        qmax = 2 ** (self.bits - 1) - 1
        groups = torch.nn.functional.pad(weight.float(), (0, -width % group)).unflatten(-1, (-1, group))
        absmax = groups.abs().amax(-1, keepdim=True)
        # Dividing by a Python number multiplies by its reciprocal on a GPU, which breaks exact ties differently.
        scale = absmax / torch.full_like(absmax, qmax)
        scale = torch.where(scale > 0, scale, 1)
        rounded = (groups / scale).round_().clamp_(-qmax, qmax).mul_(scale)
        return rounded.flatten(-2)[..., :width].to(weight.dtype)
