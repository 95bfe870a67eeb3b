"""The model of a capture that is not stored, and so need not be named by its content."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...capture.checkpoints import UNHASHED, gguf_parts, weights_folder
from ...capture.rungs import Source
from ..inputs.model_spec import SubjectSpec
from ..stages.subject import Subject

if TYPE_CHECKING:
    from ...capture.models import Shape


class UnhashedSubject(Subject):
    def _digest(self, source: Source) -> str:
        if source.gguf:
            gguf_parts(source.gguf)
        else:
            weights_folder(source)
        return UNHASHED


class LoadedSubject(UnhashedSubject):
    """The spec's `model` is a folder that holds only the loaded model's config."""

    def __init__(self, model: Any, tokenizer: Any, config: Path, spec: SubjectSpec) -> None:
        self._model = model
        self._tokenizer = tokenizer
        super().__init__(config, spec)

    def locate(self, key: str, name: str, revision: str | None) -> Source:
        source = super().locate(key, name, revision)
        return replace(source, loaded=self._model) if key == "model" else source

    def check_weights(self, key: str, source: Source, deepest: int | None = None) -> None:
        if source != self.source:
            super().check_weights(key, source, deepest)

    def _inspect(self, deepest: int) -> "Shape":
        from ...capture.models import shape_of

        return shape_of(self._model, deepest)

    def _load_tokenizer(self) -> Any:
        return self._tokenizer
