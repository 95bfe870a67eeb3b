"""A capture config's model and files."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...capture.excerpts import Excerpt
from ...capture.transcripts import Conversation, Transcripts
from ..inputs.files import file_digest
from ..inputs.specs import load_spec
from ..inputs.transcripts.files import corpus_name
from ..inputs.transcripts.reader import read_conversations
from ..stages.checks import FLOOR_CONVERSATIONS, has_floor
from ..stages.subject import Subject
from .spec import CaptureSpec, TranscriptFile

if TYPE_CHECKING:
    import numpy as np

    from ...capture.models import Shape


class CaptureConfig:
    def __init__(self, config: Path) -> None:
        spec = self.spec = load_spec(config, CaptureSpec)
        self.subject = Subject(config, spec)
        self.unused_fields: dict[str, set[str]] = {}  # by each file's `prefix`, and filled as it is read
        self.corpora = [self._file(corpus_name(x.file), x, False, spec.token_vectors) for x in spec.transcripts]
        self.pairs = {name: self._file(name, x, True, 0) for name, x in spec.directions.items() if x.holds_pairs}

    @cached_property
    def shape(self) -> "Shape":
        return self.subject.shape(self.spec.layers)

    def given_direction(self, name: str) -> "np.ndarray":
        from ...capture.direction_files import read_direction

        path = self.spec.directions[name].file
        with self.subject.blaming(f"directions: {name}: {path}"):
            return read_direction(path, name, self.spec.layers, self.shape.layers, self.shape.hidden)

    def floor_excerpt(self, corpora: Mapping[str, Mapping[str, Any]]) -> Excerpt | None:
        """What the float32 floor reads, if there is one. `corpora` gives each one's `about` by its prefix."""
        if not self.spec.directions or not has_floor(self.subject):
            return None
        return Excerpt(corpora, final_only=True, most=FLOOR_CONVERSATIONS)

    def _file(self, name: str, entry: TranscriptFile, pairs: bool, token_vectors: float) -> Transcripts:
        unused: set[str] = set()

        def read() -> Iterator[Conversation]:
            source = self.subject.template_source or self.subject.template.tokenizer.chat_template or ""
            template = "".join(source.values()) if isinstance(source, dict) else source
            return read_conversations(entry.file, pairs, entry.fields, template, unused)

        digest = file_digest(entry.file)
        transcripts = Transcripts(name, str(entry.file), digest, read, pairs, token_vectors, entry.fields.identity())
        self.unused_fields[transcripts.prefix] = unused
        return transcripts
