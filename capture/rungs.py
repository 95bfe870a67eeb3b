"""What a rung is: some weights, a dtype to compute in, and perhaps a quantizer."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from .errors import Unusable
from .rtn import Rtn

if TYPE_CHECKING:
    from torch import Tensor

DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
QUANTIZERS = (Rtn,)  # each has the `FORMS` of its rungs' names, and `parse(name)`, which gives None for another's


class Quantizer(Protocol):
    """A way of rounding weights in memory. It is hashable, and imports torch only in `apply`."""

    @property
    def bits(self) -> float: ...

    def identity(self) -> dict[str, Any]:
        """All that decides its numbers, as JSON that no other quantizer gives. Stored runs hold it."""
        ...

    def apply(self, weight: "Tensor") -> "Tensor":
        """Some rows of a matrix whose input axis is last, rounded, in their own dtype."""
        ...


@dataclass(frozen=True)
class Source:
    """A model's folder. One from the hub is named by its commit too, so that every node finds the same files."""

    folder: str
    repository: str | None = None
    commit: str | None = None

    @property
    def name(self) -> str:
        return self.repository or Path(self.folder).name


@dataclass(frozen=True)
class Rung:
    name: str
    source: Source
    dtype: str  # torch's name for it, or "auto" for the checkpoint's own
    quantizer: Quantizer | None = None


def parse_quantizer(name: str) -> Quantizer | None:
    """The quantizer that a rung's name asks for; None for a plain dtype."""
    if name in DTYPES:
        return None
    for kind in QUANTIZERS:
        if quantizer := kind.parse(name):
            return quantizer
    forms = [*DTYPES, *(form for kind in QUANTIZERS for form in kind.FORMS)]
    raise Unusable(f"'{name}' is not a rung; use {', '.join(forms)}, or {{name: NAME, checkpoint: PATH_OR_ID}}")
