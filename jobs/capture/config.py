"""A capture config's model and files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...capture.blocks import BLOCKS
from ...capture.excerpts import Excerpt
from ...capture.rungs import Rung, Scope, parse_quantizer
from ...capture.transcripts import Conversation, Transcripts
from ...cluster.errors import InputError
from ..inputs.files import file_digest
from ..inputs.specs import load_spec
from ..inputs.transcripts.files import corpus_name
from ..inputs.transcripts.reader import read_conversations
from ..stages.checks import FLOOR_CONVERSATIONS, has_floor, placebo_rungs
from ..stages.scan import Scan
from ..stages.subject import Subject
from .prompts import Prompts
from .spec import CaptureSpec, ScanSpec, TranscriptFile, check_measures

if TYPE_CHECKING:
    import numpy as np

    from ...capture.models import Shape


class CaptureConfig:
    def __init__(self, config: Path, subject: Callable[[Path, CaptureSpec], Subject] = Subject) -> None:
        spec = self.spec = load_spec(config, CaptureSpec)
        self.subject = subject(config, spec)
        self.layers = self._layers()
        self.steered = self.subject.steered_directions(spec.directions)  # each direction and layer
        self.prompts = Prompts(self.subject, spec)
        try:
            if spec.analysis:
                check_measures(spec.analysis, spec.directions, self.layers, spec.outputs, self.prompts.measures)
        except ValueError as error:
            raise InputError(f"{config}: analysis: {error}") from None
        self.scan = spec.scan and self._scan(spec.scan)
        self.probe_layers = {name: self._probe_layers(name) for name in spec.probes}
        self.unused_fields: dict[str, set[str]] = {}  # by each file's `prefix`, and filled as it is read
        self.corpora = [self._file(corpus_name(x.file), x, False, spec.token_vectors) for x in spec.transcripts]
        self.pairs = {name: self._file(name, x, True, 0) for name, x in spec.directions.items() if x.holds_pairs}

    @property
    def corpus_names(self) -> list[str]:
        """Those of `corpora`, which are files, and then those that the reference's replies will make."""
        return [*(corpus.name for corpus in self.corpora), *self.prompts.sets]

    @property
    def steered_apart(self) -> list[tuple[str, int]]:
        """Each direction and layer that is steered, where that layer is not captured."""
        return [(name, layer) for name, layer in self.steered if layer not in self.layers]

    @cached_property
    def shape(self) -> "Shape":
        """Once all that the config asks of the model is seen to be possible."""
        from ...capture.models import check_sites

        subject = self.subject
        shape = subject.shape(self.layers, whole=self.spec.outputs)
        if sites := self.spec.block_sites:
            with subject.blaming("sites"):
                check_sites(subject.source.folder, self.layers, sites)
        if self.scan:
            self._check_scan(self.scan, shape)
        return shape

    @property
    def placebo_rungs(self) -> list[Rung]:
        """A placebo is read only as deep as the captured layers, so its rung must differ by then."""
        return [rung for rung in placebo_rungs(self.subject) if rung.scope.first_layer <= max(self.layers)]

    def given_direction(self, name: str, layers: Sequence[int] | None = None) -> "np.ndarray":
        from ...capture.direction_files import read_direction

        path = self.spec.directions[name].file
        with self.subject.blaming(f"directions: {name}: {path}"):
            return read_direction(path, name, layers or self.layers, self.shape.layers, self.shape.hidden)

    def floor_excerpt(self, corpora: Mapping[str, Mapping[str, Any]]) -> Excerpt | None:
        """What the float32 floor reads, if there is one. `corpora` gives each one's `about` by its prefix."""
        if not self.spec.directions or not has_floor(self.subject):
            return None
        return Excerpt(corpora, final_only=True, most=FLOOR_CONVERSATIONS)

    def check_unanswered(self, corpus: Transcripts, about: Mapping[str, Any]) -> None:
        """A corpus of prompts has only their last tokens, which is not enough for some of what a config may ask."""
        spec = self.spec
        if not about.get("unanswered"):
            return
        problem = f"{corpus.place}: it has no assistant turn, so only each prompt's last token is read"
        if spec.outputs or spec.scan:
            key = "outputs" if spec.outputs else "scan"
            raise InputError(
                f"{problem}, and `{key}` has no reply to score; set `spans: user`, or list it under `prompts`"
            )
        if (spec.directions or spec.probes) and spec.measure_pooling != "prompt_end":
            raise InputError(f"{problem}; set `measure_pooling: prompt_end`")

    def _layers(self) -> list[int]:
        """A model that is too shallow for the default has its middle layer read."""
        layers = self.subject.layer_numbers("layers", self.spec.layers)
        if "layers" not in self.spec.model_fields_set and max(layers) >= self.subject.layer_count:
            return [self.subject.layer_count // 2]
        return layers

    def _probe_layers(self, name: str) -> list[int]:
        given = self.spec.probes[name].layers
        if given is None or given == "all":
            return self.layers if given else [max(self.layers)]
        key = f"probes: {name}: layers"
        layers = self.subject.layer_numbers(key, given)
        for layer in (layer for layer in layers if layer not in self.layers):
            raise InputError(f"{self.subject.config}: {key}: layer {layer} is not captured; add it to `layers`")
        return layers

    def _scan(self, spec: ScanSpec) -> Scan:
        subject = self.subject
        reference = subject.rungs[0]
        listed = next((rung for rung in subject.rungs if rung.name == spec.rung), None)
        if listed and not listed.quantizer:
            rung = listed
        else:
            quantizer = listed.quantizer if listed else parse_quantizer(spec.rung.strip().lower())
            rung = replace(reference, name=listed.name if listed else spec.rung.strip().lower(), quantizer=quantizer)
        if reference.is_made_in_memory or listed == reference:
            raise InputError(f"{subject.config}: scan: the reference must be unquantized; put bf16 first in `rungs`")
        parts: dict[int | str, Scope] = {kind: Scope(modules=(kind,)) for kind in BLOCKS}
        if spec.by == "layer":
            parts = {layer: Scope(layers=(layer,)) for layer in range(subject.layer_count)}
        return Scan(replace(rung, dtype="float32"), spec.by, parts, max(self.layers))

    def _check_scan(self, scan: Scan, shape: "Shape") -> None:
        from ...capture.models import check_scope
        from ...capture.placebos import SAME_NORMS, check_errors

        subject = self.subject
        reference = subject.rungs[0]
        for rung in (reference, scan.rung):
            subject.check_rung("scan", rung, shape, None)
        with subject.blaming(f"scan: {scan.rung.name} cannot be scanned by {scan.by}"):
            folders = [Path(rung.source.folder) for rung in (reference, scan.rung)]
            check_errors(folders[0], folders[1], SAME_NORMS if scan.by == "module" else None)
            for scope in scan.parts.values() if scan.by == "module" else ():
                check_scope(reference.source.folder, scope, None)

    def _file(self, name: str, entry: TranscriptFile, pairs: bool, token_vectors: float) -> Transcripts:
        unused: set[str] = set()
        choice = self.spec.choice.for_measures() if pairs else self.spec.choice

        def read() -> Iterator[Conversation]:
            source = self.subject.template_source or self.subject.template.tokenizer.chat_template or ""
            template = "".join(source.values()) if isinstance(source, dict) else source
            return read_conversations(entry.file, pairs, entry.fields, template, unused, choice.reads_prompts)

        digest = file_digest(entry.file)
        transcripts = Transcripts(
            name,
            str(entry.file),
            digest,
            read,
            pairs,
            token_vectors,
            entry.fields.identity(),
            choice,
            sorted(entry.fields.ignore),
        )
        self.unused_fields[transcripts.prefix] = unused
        return transcripts
