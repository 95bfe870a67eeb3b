"""A config's model and its rungs: found, named by content, and checked without loading weights."""

import datetime
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

from ...capture.checkpoints import (
    TOKENIZER_FILES,
    files_digest,
    gguf_parts,
    has_gguf,
    has_weights,
    locate,
    locate_gguf,
    matching,
    more_tokenizer_digests,
    source_digest,
    stated_config,
    weights_digest,
)
from ...capture.errors import Unreachable, Unusable
from ...capture.libraries import require
from ...capture.rungs import DTYPES, Rung, Scope, Source, Steering, parse_quantizer
from ...cluster.errors import InputError
from ...cluster.messages import hint
from ..inputs.files import file_digest, read_text
from ..inputs.model_spec import RungSpec, SubjectSpec

if TYPE_CHECKING:
    import numpy as np

    from ...capture.models import Shape
    from ...capture.templates import Template
    from ...capture.tensors import Mismatch


class OutOfReach(InputError):
    """The hub did not answer for a model, so the config may be right."""


@contextmanager
def blaming(config: Path, key: str) -> Iterator[None]:
    """A model that cannot be used is reported under the file and the key that name it."""
    try:
        yield
    except Unusable as error:
        raise (OutOfReach if isinstance(error, Unreachable) else InputError)(f"{config}: {key}: {error}") from None


class Subject:
    """Whatever needs transformers is worked out on first use, so that a finished run never imports it."""

    def __init__(self, config: Path, spec: SubjectSpec) -> None:
        self.config = config
        self.spec = spec
        self.source = self.locate("model", spec.model, spec.revision)
        self.rungs: list[Rung] = []
        for rung in spec.rungs:
            self.rungs.append(replace(self._rung(rung), steering=self._steering(rung)))
        self._direction_prints: dict[tuple[str, int], str] = {}
        self._direction_vectors: dict[tuple[str, int], np.ndarray] = {}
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
                self._weights[source] = self._digest(source)
            for check in (check for check in self._awaited if check[1] == source):
                self._check_tensors(*check)
        return self._weights[source]

    def check_weights(self, key: str, source: Source, deepest: int | None = None) -> None:
        """Check the format and tensors of a source, as far as layer `deepest` or whole. It downloads nothing."""
        from ...capture.models import check_format, read_config

        if source in self._weights or (has_gguf(source.gguf) if source.gguf else has_weights(Path(source.folder))):
            self._check_tensors(key, source, deepest)
            return
        self._awaited.append((key, source, deepest))
        with self.blaming(key):
            if source.gguf:
                from ...capture.gguf_files import check_family

                check_family(read_config(source.folder))
            else:
                check_format(source.folder)

    def model_identity(self, source: Source) -> dict[str, Any]:
        return {
            "weights": self.weights(source),
            "model_config": files_digest([Path(source.folder, "config.json")]),
        }

    def rung_identity(self, rung: Rung) -> dict[str, Any]:
        """A steered rung's needs `identify_direction` first."""
        identity = self.weights_identity(rung)
        if steering := rung.steering:
            identity["steering"] = {"layer": steering.layer, "strength": steering.strength}
            identity["steering_direction"] = self._direction_prints[steering.direction, steering.layer]
        return identity

    def weights_identity(self, rung: Rung) -> dict[str, Any]:
        scope = rung.scope.identity()
        return {
            **self.model_identity(rung.source),
            "dtype": rung.dtype,
            "rounding": rung.quantizer and rung.quantizer.identity(),
            **({"scope": scope} if scope else {}),
        }

    def unsteered(self, rung: Rung) -> Rung:
        """The rung under whose name its weights are exported and loaded, which a ladder of strengths shares."""
        if not rung.steering:
            return rung
        sharing = [other for other in self.rungs if other.shares_weights(rung)]
        return next((other for other in sharing if not other.steering), replace(sharing[0], steering=None))

    def steered_directions(self, known: Collection[str]) -> list[tuple[str, int]]:
        """Each direction and layer at which a rung steers, once all are seen to be among the `known` directions."""
        steerings = {rung.name: rung.steering for rung in self.rungs if rung.steering}
        for name, steering in steerings.items():
            if steering.direction not in known:
                fix = hint(steering.direction, list(known)) if known else "add it under `directions`"
                raise InputError(f"{self.config}: rungs: {name}: steer: '{steering.direction}' is no direction; {fix}")
        return list(dict.fromkeys((steering.direction, steering.layer) for steering in steerings.values()))

    def identify_direction(self, name: str, layer: int, fingerprint: str) -> None:
        """`fingerprint` is of all that decides the vector, which may itself be known only later."""
        self._direction_prints[name, layer] = fingerprint

    def bind_direction(self, name: str, layer: int, vector: "np.ndarray") -> None:
        """`vector` is (hidden,), of length 1."""
        self._direction_vectors[name, layer] = vector

    def steering(self, rung: Rung) -> Steering | None:
        """For a task. Before `bind_direction` it has no vector, so its unit can be stored but not run."""
        given = rung.steering
        return given and replace(given, vector=self._direction_vectors.get((given.direction, given.layer)))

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

    def layer_numbers(self, key: str, given: Sequence[int] | str) -> list[int]:
        """From 0, for `all` or for numbers that may count from the end."""
        if not isinstance(given, str) and min(given) >= 0:
            numbers = list(given)
        else:
            count = self.layer_count
            numbers = list(range(count)) if isinstance(given, str) else [x + count * (-count <= x < 0) for x in given]
            self._require_layers(key, numbers, count)
        for number in (number for place, number in enumerate(numbers) if number in numbers[:place]):
            raise InputError(f"{self.config}: {key}: '{number}' is listed twice; keep one")
        return numbers

    @cached_property
    def layer_count(self) -> int:
        """Most configs state it, which spares a finished run the import of transformers."""
        stated = stated_config(Path(self.source.folder))
        if count := (stated.get("text_config") or stated).get("num_hidden_layers"):
            return count
        return self._inspect(0).layers

    def shape(self, layers: Sequence[int], whole: bool = False) -> "Shape":
        """The model's shape as far as these layers, once every rung is seen to be possible that far or `whole`."""
        deepest = max(layers)
        shape = self._inspect(deepest)
        self._require_layers("layers", layers, shape.layers)
        for rung in self.rungs:
            self.check_rung(f"rungs: {rung.name}", rung, shape, None if whole else deepest)
        return shape

    def check_rung(self, key: str, rung: Rung, shape: "Shape", deepest: int | None) -> None:
        from ...capture.models import check_scope, inspect

        self._require_layers(f"{key}: layers", rung.scope.layers or (), shape.layers)
        if rung.steering:
            self._require_layers(f"{key}: steer: layer", [rung.steering.layer], shape.layers)
        with self.blaming(key):
            if rung.steering and deepest is not None and rung.steering.layer > deepest:
                raise Unusable(
                    f"it steers layer {rung.steering.layer}, and the deepest that is read is {deepest}; "
                    f"add {rung.steering.layer} or a deeper one to `layers`"
                )
            if rung.library:
                require(rung.library, rung.quantizer.name if rung.quantizer else "a GGUF file")
            if deepest is not None and rung.scope.first_layer > deepest:
                raise Unusable(
                    f"it changes only layers after {deepest}, the deepest that is read; "
                    "add a deeper one to `layers`, or set `outputs: true`"
                )
            if rung.quantizer and not rung.source.gguf:
                check_scope(rung.source.folder, rung.scope, deepest)
            if rung.source != self.source:
                self._check_comparable(rung.source, inspect(rung.source.folder, 0), shape)
        self.check_weights(f"model: {self.spec.model}" if rung.source == self.source else key, rung.source, deepest)

    @cached_property
    def template_source(self) -> str | None:
        return self.spec.chat_template and read_text(self.spec.chat_template)

    @cached_property
    def template(self) -> "Template":
        from ...capture.templates import Template

        return Template(
            self._load_tokenizer(), self.template_source, self.spec.template_kwargs, self.spec.template_date
        )

    @property
    def template_date(self) -> datetime.date:
        return self.spec.template_date

    def blaming(self, key: str) -> AbstractContextManager[None]:
        return blaming(self.config, key)

    def _digest(self, source: Source) -> str:
        return source_digest(source)

    def _inspect(self, deepest: int) -> "Shape":
        from ...capture.models import inspect

        with self.blaming(f"model: {self.spec.model}"):
            return inspect(self.source.folder, deepest)

    def _load_tokenizer(self) -> Any:
        from ...capture.spans import load_tokenizer

        with self.blaming(f"model: {self.spec.model}"):
            return load_tokenizer(self.source.folder)

    def _rung(self, spec: RungSpec) -> Rung:
        key = f"rungs: {spec.name}"
        dtype = DTYPES.get(spec.dtype or "")
        if spec.checkpoint and spec.is_gguf:
            with self.blaming(key):
                file = locate_gguf(spec.checkpoint, spec.file, spec.revision, self.config.absolute().parent)
            return Rung(spec.name, replace(self.source, gguf=file), dtype or self.reference_dtype())
        if spec.checkpoint:
            return Rung(spec.name, self.locate(key, spec.checkpoint, spec.revision), dtype or "auto")
        form = spec.rung or spec.name
        layers = tuple(sorted(self.layer_numbers(f"{key}: layers", spec.layers))) if spec.layers else None
        scope = Scope(layers, tuple(sorted({*spec.modules})) if spec.modules else None)
        rung = Rung(spec.name, self.source, dtype or DTYPES.get(form) or "auto", parse_quantizer(form), scope)
        if rung.dtype != "auto" or (spec.steer and rung.shares_weights(self.rungs[0])):
            return rung
        return replace(rung, dtype=self.reference_dtype())

    def _steering(self, spec: RungSpec) -> Steering | None:
        if not spec.steer:
            return None
        (layer,) = self.layer_numbers(f"rungs: {spec.name}: steer: layer", [spec.steer.layer])
        return Steering(spec.steer.direction, layer, spec.steer.strength)

    def _require_layers(self, key: str, layers: Sequence[int], count: int) -> None:
        for layer in (layer for layer in layers if not 0 <= layer < count):
            raise InputError(f"{self.config}: {key}: the model has no layer {layer}; choose from 0 to {count - 1}")

    def reference_dtype(self) -> str:
        if not self.rungs or self.rungs[0].dtype != "auto":
            return self.rungs[0].dtype if self.rungs else "auto"
        from ...capture.models import inspect

        with self.blaming(f"rungs: {self.rungs[0].name}"):
            return inspect(self.rungs[0].source.folder, 0).dtype

    def _check_tensors(self, key: str, source: Source, deepest: int | None) -> None:
        from ...capture.models import outline, read_config
        from ...capture.tensors import refuse

        with self.blaming(key):
            if source.gguf:
                from ...capture.gguf_files import GgufModel

                GgufModel(read_config(source.folder), gguf_parts(source.gguf))
                return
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
        has_tokenizer = not source.gguf and matching(Path(source.folder), ("tokenizer.*", "vocab.*"))
        if (
            has_tokenizer
            and self.template.tokenizer.get_vocab().items() - load_tokenizer(source.folder).get_vocab().items()
        ):
            raise Unusable("its tokenizer differs from the model's, and every rung must read the same tokens")
