"""A capture config's model and files."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..specs import load_spec
from .spec import CaptureSpec
from .subject import Subject, Transcripts, file_digest
from .transcripts import read_conversations

if TYPE_CHECKING:
    import numpy as np

    from ...capture.models import Shape


class Inputs:
    def __init__(self, config: Path) -> None:
        spec = self.spec = load_spec(config, CaptureSpec)
        self.subject = Subject(config, spec)
        self.corpora = [_file(path.stem, path, False, spec.token_vectors) for path in spec.transcripts]
        self.pairs = {
            name: _file(name, path, True, 0)
            for name, path in spec.directions.items()
            if path.suffix.lower() != ".safetensors"
        }

    @cached_property
    def shape(self) -> "Shape":
        return self.subject.shape(self.spec.layers)

    def given_direction(self, name: str) -> "np.ndarray":
        from ...capture.directions import from_file

        with self.subject.blaming(f"directions: {name}: {self.spec.directions[name]}"):
            return from_file(self.spec.directions[name], name, self.spec.layers, self.shape.hidden)


def _file(name: str, path: Path, pairs: bool, token_vectors: float) -> Transcripts:
    read = partial(read_conversations, path, pairs)
    return Transcripts(name, str(path), file_digest(path), read, pairs, token_vectors)
