"""A config's model and its rungs: found, named by content, and checked without loading weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

from ...capture.checkpoints import (
    TOKENIZER_FILES,
    files_digest,
    has_weights,
    locate,
    matching,
    more_tokenizer_digests,
    weights_digest,
    weights_folder,
)
from ...capture.errors import Unreachable, Unusable
from ...capture.rungs import DTYPES, Rung, Source, parse_quantizer
from ...cluster.errors import InputError
from ..inputs.files import file_digest, read_text
from ..inputs.model_spec import SubjectSpec

if TYPE_CHECKING:
    from ...capture.models import Shape
    from ...capture.templates import Template
    from ...capture.tensors import Mismatch


class OutOfReach(InputError):
    """The hub did not answer for a model, so the config may be right."""


class Subject:
    """Whatever needs transformers is worked out on first use, so that a finished run never imports it."""

    def __init__(self, config: Path, spec: SubjectSpec) -> None:
        self.config = config
        self.spec = spec
        self.source = self.locate("model", spec.model, spec.revision)
        self.rungs: list[Rung] = []
        for rung in spec.rungs:
            if rung.checkpoint:
                source = self.locate(f"rungs: {rung.name}", rung.checkpoint, rung.revision)
                self.rungs.append(Rung(rung.name, source, DTYPES.get(rung.dtype or "", "auto")))
            else:
                dtype = DTYPES.get(rung.name) or self._reference_dtype()
                self.rungs.append(Rung(rung.name, self.source, dtype, parse_quantizer(rung.name)))
        self._weights: dict[Source, str] = {}
        self._hashing: Thread | None = None
        self._mismatches: dict[Source, list[Mismatch]] = {}
        self._awaited: list[tuple[str, Source, int | None]] = []  # checks of weights that are not downloaded yet

    def locate(self, key: str, name: str, revision: str | None) -> Source:
        """A model that the config names under `key`."""
        with self.blaming(key):
            return locate(name, revision, self.config.absolute().parent)

    def hash_ahead(self) -> None:
        """Have the digest cache learn the weights that are already on this machine, while other checks go on."""

        def hash_each() -> None:
            for folder in dict.fromkeys(Path(rung.source.folder) for rung in self.rungs):
                with suppress(StopIteration, OSError):  # none yet, or a fault that `weights` will report
                    weights_digest(folder)

        self._hashing = Thread(target=hash_each, daemon=True)
        self._hashing.start()

    def weights(self, source: Source) -> str:
        """The digest of a source's weights. The first call downloads them."""
        if source not in self._weights:
            if self._hashing:
                self._hashing.join()
            with self.blaming("rungs" if source != self.source else "model"):
                self._weights[source] = weights_digest(weights_folder(source))
            for check in (check for check in self._awaited if check[1] == source):
                self._check_tensors(*check)
        return self._weights[source]

    def check_weights(self, key: str, source: Source, deepest: int | None = None) -> None:
        """Check the format and tensors of a source, as far as layer `deepest` or whole. It downloads nothing."""
        from ...capture.models import check_format

        if source in self._weights or has_weights(Path(source.folder)):
            self._check_tensors(key, source, deepest)
            return
        self._awaited.append((key, source, deepest))
        with self.blaming(key):
            check_format(source.folder)

    def model_identity(self, source: Source) -> dict[str, Any]:
        return {
            "weights": self.weights(source),
            "model_config": files_digest([Path(source.folder, "config.json")]),
        }

    def rung_identity(self, rung: Rung) -> dict[str, Any]:
        return {
            **self.model_identity(rung.source),
            "dtype": rung.dtype,
            "rounding": rung.quantizer and rung.quantizer.identity(),
        }

    @cached_property
    def template_identity(self) -> dict[str, Any]:
        spec = self.spec
        return {
            "tokenizer": files_digest(matching(Path(self.source.folder), TOKENIZER_FILES)),
            "template_files": more_tokenizer_digests(Path(self.source.folder)),
            "chat_template": spec.chat_template and file_digest(spec.chat_template),
            "template_kwargs": spec.template_kwargs,
            "template_date": spec.template_date.isoformat(),
        }

    def described(self, shape: dict[str, Any]) -> dict[str, Any]:
        return {"name": self.source.name, "commit": self.source.commit, **shape}

    def shape(self, layers: Sequence[int]) -> "Shape":
        """The model's shape as far as these layers, once every rung is seen to be possible."""
        from ...capture.models import inspect

        deepest = max(layers)
        with self.blaming(f"model: {self.spec.model}"):
            shape = inspect(self.source.folder, deepest, any(rung.quantizer for rung in self.rungs))
        if deepest >= shape.layers:
            raise InputError(
                f"{self.config}: layers: the model has no layer {deepest}; choose from 0 to {shape.layers - 1}"
            )
        for rung in (rung for rung in self.rungs if rung.source != self.source):
            with self.blaming(f"rungs: {rung.name}"):
                self._check_comparable(rung.source, inspect(rung.source.folder, deepest, False), shape)
        for rung in self.rungs:
            key = f"model: {self.spec.model}" if rung.source == self.source else f"rungs: {rung.name}"
            self.check_weights(key, rung.source, deepest)
        return shape

    @cached_property
    def template_source(self) -> str | None:
        return self.spec.chat_template and read_text(self.spec.chat_template)

    @cached_property
    def template(self) -> "Template":
        from ...capture.spans import load_tokenizer
        from ...capture.templates import Template

        with self.blaming(f"model: {self.spec.model}"):
            tokenizer = load_tokenizer(self.source.folder)
        return Template(tokenizer, self.template_source, self.spec.template_kwargs, self.spec.template_date)

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except Unusable as error:
            raise (OutOfReach if isinstance(error, Unreachable) else InputError)(
                f"{self.config}: {key}: {error}"
            ) from None

    def _reference_dtype(self) -> str:
        if not self.rungs or self.rungs[0].dtype != "auto":
            return self.rungs[0].dtype if self.rungs else "auto"
        from ...capture.models import inspect

        with self.blaming(f"rungs: {self.rungs[0].name}"):
            return inspect(self.rungs[0].source.folder, 0, False).dtype

    def _check_tensors(self, key: str, source: Source, deepest: int | None) -> None:
        from ...capture.models import outline
        from ...capture.tensors import refuse

        with self.blaming(key):
            if source not in self._mismatches:
                found = outline(source.folder)
                self._mismatches[source] = found[1] if found else []
            # In a sweep, a torn rung fails at once and the others finish. A study would meet it only after its freeze.
            refuse((x for x in self._mismatches[source] if x.unused or deepest is None), deepest)

    def _check_comparable(self, source: Source, other: "Shape", shape: "Shape") -> None:
        from ...capture.spans import load_tokenizer

        if (other.layers, other.hidden) != (shape.layers, shape.hidden):
            raise Unusable(
                f"it has {other.layers} layers of width {other.hidden}, and the model {shape.layers} of {shape.hidden}"
            )
        has_tokenizer = matching(Path(source.folder), ("tokenizer.*", "vocab.*"))
        if (
            has_tokenizer
            and self.template.tokenizer.get_vocab().items() - load_tokenizer(source.folder).get_vocab().items()
        ):
            raise Unusable("its tokenizer differs from the model's, and every rung must read the same tokens")
