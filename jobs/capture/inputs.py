"""A capture config's model and files: found, named by content, and checked without loading weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...capture.checkpoints import TOKENIZER_FILES, files_digest, locate, matching, weights_digest, weights_folder
from ...capture.errors import Unusable
from ...capture.rungs import DTYPES, Rung, Source, parse_rounding
from ...cluster.errors import InputError
from ..specs import load_spec
from .spec import CaptureSpec

if TYPE_CHECKING:
    import numpy as np

    from ...capture.models import Shape
    from ...capture.templates import Template
    from .corpus import Corpus


@dataclass(frozen=True)
class Transcripts:
    """A file to replay: a corpus, or the contrast pairs of the direction `name`."""

    name: str
    path: Path
    pairs: bool

    @property
    def prefix(self) -> str:
        """Where its tokenized shards are stored, and the name of their unit."""
        return f"inputs/{'pairs' if self.pairs else 'corpora'}/{self.name}"


class Inputs:
    """Whatever needs transformers is worked out on first use, so that a finished run never imports it."""

    def __init__(self, config: Path) -> None:
        self.config, self.spec = config, load_spec(config, CaptureSpec)
        spec = self.spec
        with self._blaming("model"):
            self.source = locate(spec.model, spec.revision, config.absolute().parent)
        self.rungs: list[Rung] = []
        for rung in spec.rungs:
            if rung.checkpoint:
                with self._blaming(f"rungs: {rung.name}"):
                    source = locate(rung.checkpoint, rung.revision, config.absolute().parent)
                self.rungs.append(Rung(rung.name, source, DTYPES.get(rung.dtype or "", "auto")))
            else:
                dtype = DTYPES.get(rung.name) or self._reference_dtype()
                self.rungs.append(Rung(rung.name, self.source, dtype, parse_rounding(rung.name)))
        self.corpora = [Transcripts(path.stem, path, pairs=False) for path in spec.transcripts]
        self.pairs = {
            name: Transcripts(name, path, pairs=True)
            for name, path in spec.directions.items()
            if path.suffix.lower() != ".safetensors"
        }
        self._weights: dict[Source, str] = {}

    def weights(self, source: Source) -> str:
        """The digest of a source's weights. The first call downloads them."""
        if source not in self._weights:
            with self._blaming("model" if source == self.source else "rungs"):
                self._weights[source] = weights_digest(weights_folder(source))
        return self._weights[source]

    def model_identity(self, source: Source) -> dict[str, Any]:
        return {
            "the model's weights": self.weights(source),
            "the model's config.json": files_digest([Path(source.folder, "config.json")]),
            "`layers`": self.spec.layers,
        }

    def tokens_identity(self, transcripts: Transcripts) -> dict[str, Any]:
        spec = self.spec
        return {
            "the file of contrast pairs" if transcripts.pairs else "the transcripts": self.digest(transcripts.path),
            "the model's tokenizer or chat template": self._tokenizer_digest,
            "`chat_template`": spec.chat_template and self.digest(spec.chat_template),
            "`template_kwargs`": spec.template_kwargs,
            "`template_date`": spec.template_date.isoformat(),
            "`token_vectors`": 0.0 if transcripts.pairs else float(spec.token_vectors),
        }

    def digest(self, path: Path) -> str:
        try:
            return files_digest([path])
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    @cached_property
    def shape(self) -> "Shape":
        """The model's shape, once every rung is seen to be possible."""
        from ...capture.models import inspect

        deepest = max(self.spec.layers)
        with self._blaming(f"model: {self.spec.model}"):
            shape = inspect(self.source.folder, deepest, any(rung.rounding for rung in self.rungs))
        if deepest >= shape.layers:
            raise InputError(
                f"{self.config}: layers: the model has no layer {deepest}; choose from 0 to {shape.layers - 1}"
            )
        for rung in (rung for rung in self.rungs if rung.source != self.source):
            with self._blaming(f"rungs: {rung.name}"):
                self._check_comparable(rung.source, inspect(rung.source.folder, deepest, False), shape)
        return shape

    def tokenize(self, transcripts: Transcripts, shard_size: int) -> "Corpus":
        from .corpus import Corpus, Cut

        cut = Cut(transcripts.prefix, shard_size, 0 if transcripts.pairs else self.spec.token_vectors)
        shape = self.shape
        return Corpus(transcripts.path, transcripts.pairs, self._template, shape, cut)

    def given_direction(self, name: str) -> "np.ndarray":
        from ...capture.directions import from_file

        with self._blaming(f"directions: {name}: {self.spec.directions[name]}"):
            return from_file(self.spec.directions[name], name, self.spec.layers, self.shape.hidden)

    def _reference_dtype(self) -> str:
        if not self.rungs or self.rungs[0].dtype != "auto":
            return self.rungs[0].dtype if self.rungs else "auto"
        from ...capture.models import inspect

        with self._blaming(f"rungs: {self.rungs[0].name}"):
            return inspect(self.rungs[0].source.folder, 0, False).dtype

    def _check_comparable(self, source: Source, other: "Shape", shape: "Shape") -> None:
        from ...capture.spans import load_tokenizer

        if (other.layers, other.hidden) != (shape.layers, shape.hidden):
            raise Unusable(
                f"it has {other.layers} layers of width {other.hidden}, and the model {shape.layers} of {shape.hidden}"
            )
        has_tokenizer = matching(Path(source.folder), ("tokenizer.*", "vocab.*"))
        if (
            has_tokenizer
            and self._template.tokenizer.get_vocab().items() - load_tokenizer(source.folder).get_vocab().items()
        ):
            raise Unusable("its tokenizer differs from the model's, and every rung must read the same tokens")

    @cached_property
    def _tokenizer_digest(self) -> str:
        return files_digest(matching(Path(self.source.folder), TOKENIZER_FILES))

    @cached_property
    def _template(self) -> "Template":
        from ...capture.spans import load_tokenizer
        from ...capture.templates import Template

        spec = self.spec
        with self._blaming(f"model: {spec.model}"):
            tokenizer = load_tokenizer(self.source.folder)
        try:
            source = spec.chat_template and spec.chat_template.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{spec.chat_template}: not UTF-8 text; save it as UTF-8") from None
        return Template(tokenizer, source, spec.template_kwargs, spec.template_date)

    @contextmanager
    def _blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except Unusable as error:
            raise InputError(f"{self.config}: {key}: {error}") from None
