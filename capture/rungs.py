"""What a rung is: some weights, a dtype to compute in, and perhaps a quantizer or steering."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from .errors import Unusable
from .library_formats import LibraryFormat
from .rtn import Rtn

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
# Each has the `FORMS` of its rungs' names, and `parse(name)`, which gives None for another's.
QUANTIZERS = (Rtn, LibraryFormat)


class Quantizer(Protocol):
    """A way of rounding weights in memory. It is hashable, and imports torch only in `apply`."""

    @property
    def name(self) -> str: ...

    @property
    def library(self) -> str | None:
        """The optional package that it needs."""
        ...

    def identity(self) -> dict[str, Any]:
        """All that decides its numbers, as JSON that no other quantizer gives. Stored runs hold it."""
        ...

    def row_bits(self, width: int) -> float:
        """What a row of so many weights would take in a checkpoint, with its scales."""
        ...

    def apply(self, weight: "Tensor") -> "Tensor":
        """A matrix whose input axis is last, rounded, in its own dtype."""
        ...


@dataclass(frozen=True)
class Scope:
    """The part of a model that is quantized. None is all of its layers, or all of each."""

    layers: tuple[int, ...] | None = None
    modules: tuple[str, ...] | None = None

    @property
    def first_layer(self) -> int:
        return min(self.layers or [0])

    def identity(self) -> dict[str, Any] | None:
        return None if self == WHOLE else {"layers": self.layers, "modules": self.modules}


WHOLE = Scope()


@dataclass(frozen=True)
class Steering:
    """`strength` times a unit direction is added to a layer's output. With no strength, the direction is ablated."""

    direction: str
    layer: int
    strength: float | None
    vector: "np.ndarray | None" = field(default=None, compare=False, repr=False)  # (hidden,), once it is known

    def __str__(self) -> str:
        action = "ablated" if self.strength is None else f"added with strength {self.strength:g}"
        return f"{self.direction} {action} at layer {self.layer}"


@dataclass(frozen=True)
class GgufFile:
    name: str  # its absolute path, or its path in the repository
    repository: str | None = None
    commit: str | None = None


@dataclass(frozen=True)
class Source:
    """A model's folder. One from the hub is named by its commit too, so that every node finds the same files."""

    folder: str
    repository: str | None = None
    commit: str | None = None
    gguf: GgufFile | None = None  # whose weights stand in for the folder's
    loaded: Any = field(default=None, repr=False)  # the caller's own model; the folder then has only its config

    @property
    def name(self) -> str:
        return self.repository or Path(self.folder).name


@dataclass(frozen=True)
class Rung:
    name: str
    source: Source
    dtype: str  # torch's name for it, or "auto" for the checkpoint's own
    quantizer: Quantizer | None = None
    scope: Scope = WHOLE
    steering: Steering | None = None

    def shares_weights(self, other: "Rung") -> bool:
        """Whether one loaded model serves both."""
        return replace(self, name=other.name, steering=other.steering) == other

    @property
    def is_made_in_memory(self) -> bool:
        """Whether no folder holds its weights as transformers and vLLM read them."""
        return bool(self.quantizer or self.source.gguf)

    @property
    def library(self) -> str | None:
        """The optional package that makes them."""
        if self.quantizer:
            return self.quantizer.library
        return "gguf" if self.source.gguf else None


def parse_quantizer(name: str) -> Quantizer | None:
    """The quantizer that a rung's name asks for; None for a plain dtype."""
    if name in DTYPES:
        return None
    for kind in QUANTIZERS:
        if quantizer := kind.parse(name):
            return quantizer
    forms = [*DTYPES, *(form for kind in QUANTIZERS for form in kind.FORMS)]
    stored = "{name: NAME, checkpoint: PATH_OR_ID} for a GGUF file or another quantized checkpoint"
    raise Unusable(f"'{name}' is not a rung; use {', '.join(forms)}, or {stored}")
