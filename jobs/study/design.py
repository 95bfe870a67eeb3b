"""A study's design: what is collected, measured and tested. It names no file and no model."""

import zlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

from ..inputs.specs import MayBeEmpty, MayBeEmptyList, Name, Spec, shorthand
from .design_parts import (
    CONTROL,
    PILOT,
    SAME_TEXT,
    TEXT_MEASURES,
    CollectionDesign,
    ControlDesign,
    EndpointDesign,
    FlipDesign,
    Gates,
    HypothesisDesign,
    MeasureDesign,
    Names,
    ProbeDesign,
    Wording,
)

_NAMED = ("collections", "probes", "measures", "endpoints", "flips", "hypotheses")
_NOT_TERMS = {"title", "what", "seed", "splits"}  # wording, or terms of their own


class Questions(Spec):
    """The keys that a config and its design share."""

    pilot: str | None = None
    probes: Annotated[dict[Name, ProbeDesign], MayBeEmpty] = Field(default={}, max_length=100)
    control: ControlDesign | None = None
    gates: Annotated[Gates, MayBeEmpty] = Gates()
    measures: Annotated[dict[Name, MeasureDesign], MayBeEmpty] = Field(default={}, max_length=1000)
    endpoints: dict[Name, Annotated[EndpointDesign, shorthand("measure")]] = Field(min_length=1, max_length=1000)
    families: Annotated[list[Names], MayBeEmptyList] = Field(default=[])
    trend_families: Annotated[list[Names], MayBeEmptyList] = Field(default=[])
    trend_rungs: Annotated[list[str], MayBeEmptyList] = Field(default=[])
    pairs: Annotated[list[tuple[str, str]], MayBeEmptyList] = Field(default=[])
    flips: Annotated[dict[Name, Annotated[FlipDesign, shorthand("endpoint")]], MayBeEmpty] = Field(default={})
    hypotheses: Annotated[dict[Name, HypothesisDesign], MayBeEmpty] = Field(default={}, max_length=100)
    report: Annotated[Wording, MayBeEmpty] = Wording()


class StudyDesign(Questions):
    """An entry that names no collection is of the first, which is then the only one."""

    collections: dict[str, CollectionDesign]
    directions: list[str] = Field(default=[])

    @property
    def first(self) -> str:
        """The collection for which an imported dataset stands."""
        return next(iter(self.collections))

    @property
    def reads_activations(self) -> bool:
        return bool(self.directions or self.probes)

    def title(self, collection: str) -> str:
        return "Pilot" if collection == PILOT else self.collections[collection].title or collection

    def seed(self, collection: str) -> int:
        stated = self.collections[collection].seed
        return zlib.crc32(collection.encode()) if stated is None else stated

    def groups(self, collection: str) -> tuple[str, ...]:
        """The last holds the items that offer no exit."""
        return self.collections[collection].groups or (collection,)

    @cached_property
    def all_probes(self) -> dict[str, ProbeDesign]:
        """With their collections, and the control last. Its positive side is the freeze's to say."""
        probes = dict(self.probes)
        if self.control:
            probes[CONTROL] = ProbeDesign.model_construct(collection=self.control.collection, tag=self.control.tag)
        return {name: x.model_copy(update={"collection": x.collection or self.first}) for name, x in probes.items()}

    @cached_property
    def given_measures(self) -> dict[str, MeasureDesign]:
        """Those that need no declaring."""
        return {
            **{
                f"{x}-{text}": MeasureDesign(collection=x, text=text)
                for x in self.collections
                for text in TEXT_MEASURES
            },
            **{f"{x}-probe-accuracy": MeasureDesign(probe=x) for x in self.all_probes},
        }

    @cached_property
    def all_measures(self) -> dict[str, MeasureDesign]:
        return self.measures | self.given_measures

    def collection_of(self, entry: Any) -> str:
        """Of a measure, a probe or a gate."""
        probe = getattr(entry, "probe", None)
        return (self.all_probes[probe] if probe else entry).collection or self.first

    def measure_of(self, endpoint: str) -> MeasureDesign:
        return self.all_measures[self.endpoints[endpoint].measure]

    def flipped(self, name: str) -> str:
        """The measure that a test of flips reads."""
        flip = self.flips[name]
        return flip.measure or self.endpoints[flip.endpoint].measure

    @cached_property
    def probe_endpoints(self) -> dict[str, str]:
        """By probe, where it has one. The control's is the first from which it is subtracted."""
        measures = {name: self.measure_of(name) for name in self.endpoints}
        own = {measure.probe: name for name, measure in measures.items() if measure.probe}
        subtracting = [name for name, measure in measures.items() if measure.minus_control]
        return own | ({CONTROL: subtracting[0]} if subtracting else {})

    def mode_of(self, measure: MeasureDesign) -> str | None:
        if measure.probe or measure.same_text:
            return SAME_TEXT
        return self.collections[self.collection_of(measure)].mode if measure.direction else None

    def what(self, endpoint: str) -> str:
        return "the SD of " * (self.endpoints[endpoint].statistic == "sd") + self.measure_of(endpoint).words

    def described(self, endpoint: str) -> str:
        measure = self.measure_of(endpoint)
        mode = self.mode_of(measure)
        return f"{self.what(endpoint)}, {f'Mode {mode}' if mode else self.title(self.collection_of(measure))}"

    def dimensions(self, collection: str | None = None) -> list[str]:
        """The rubric dimensions that it reads, in one collection or in any."""
        return list(dict.fromkeys(name for _, where, name in self.scores() if collection in (None, where)))

    def scores(self) -> Iterator[tuple[tuple[str, ...], str, str]]:
        """Each use of a dimension: the keys that lead to it, its collection and its name."""
        for section, entries in (("measures", self.measures), ("probes", self.probes)):
            yield from (((section, key), self.collection_of(x), x.score) for key, x in entries.items() if x.score)
        if judge := self.gates.judge:
            yield ("gates", "judge"), self.collection_of(judge), judge.score
        if self.gates.pilot and self.pilot:
            yield ("gates", "pilot"), self.pilot, self.gates.pilot

    def gates_of(self, measure: MeasureDesign) -> tuple[str, ...]:
        """The kinds of gate that it rests on, beyond those that all do."""
        if measure.score or (measure.probe and self.all_probes[measure.probe].score):
            return ("judge", "pilot") if self.collection_of(measure) == self.pilot else ("judge",)
        return ("judge",) if measure.exit_reasons else ()

    def floor_collection(self, *, before_exit: bool = False) -> str | None:
        """Whose samples the float32 floor of final turns reads, or that of the turns before an exit."""
        projected = (x for x in self.measures.values() if x.direction and x.before_exit == before_exit)
        default = None if before_exit or not self.reads_activations else list(self.collections)[-1]
        return next(map(self.collection_of, projected), default)

    @property
    def same_text_placebos(self) -> list[str]:
        """The collections in which a placebo reads the reference's samples, besides its rung's."""
        read = [self.floor_collection(), *(self.collection_of(x) for x in self.measures.values() if x.same_text)]
        return [name for name in dict.fromkeys(read) if name]

    @cached_property
    def calibrated(self) -> dict[str, str]:
        """Each collection that calibration reads, and what is drawn of it before the freeze: itself or its pilot."""
        entries = [*self.all_probes.values(), *(self.measure_of(x) for x in self.with_mde)]
        needed = {self.pilot, *map(self.collection_of, entries)}
        return {name: PILOT if name == self.pilot else name for name in self.collections if name in needed}

    def calibrates_verdicts(self, collection: str) -> bool:
        """Whether calibration reads the scores or the reasons for exits of a collection that it draws."""
        entries = [*self.probes.values(), *map(self.measure_of, self.with_mde)]
        judged = (x for x in entries if x.score or (isinstance(x, MeasureDesign) and x.exit_reasons))
        return collection in (self.pilot, *map(self.collection_of, judged))

    @property
    def with_mde(self) -> list[str]:
        return [name for name, endpoint in self.endpoints.items() if endpoint.margin == "mde"]

    def behavioral(self) -> "StudyDesign":
        """What can be tested of the first collection without activations."""

        def stays(measure: MeasureDesign) -> bool:
            return not measure.reads_activations and self.collection_of(measure) == self.first

        endpoints = {name: x for name, x in self.endpoints.items() if stays(self.measure_of(name))}
        flips = {name: x for name, x in self.flips.items() if x.endpoint in endpoints}
        return StudyDesign(
            collections={self.first: self.collections[self.first]},
            measures={name: x for name, x in self.measures.items() if stays(x)},
            endpoints=endpoints,
            families=[x for x in self.families if {*x} <= {*endpoints}],
            trend_families=[x for x in self.trend_families if {*x} <= {*endpoints}],
            trend_rungs=self.trend_rungs,
            flips=flips,
            hypotheses={
                name: x
                for name, x in self.hypotheses.items()
                if not x.dissociation and {*x.contrasts, *x.trends} <= {*endpoints} and {*x.flips} <= {*flips}
            },
            report=self.report.model_copy(update={"headings": {}}),
        )

    def terms(self) -> dict[str, Any]:
        """What a freeze fixes of it: each section, and each named entry by itself so that an amendment can show it."""
        stated = self.model_dump(mode="json", exclude_defaults=True, exclude={"report"})
        terms = {f"design.{key}": _fixed(stated.get(key)) for key in type(self).model_fields if key != "report"}
        for section in _NAMED:
            entries = stated.get(section, {})
            terms[f"design.{section}"] = list(entries) if section == "collections" else sorted(entries)
            terms |= {f"{section}.{name}": _fixed(entry) for name, entry in entries.items()}
        return terms

    @classmethod
    def of_terms(cls, terms: Mapping[str, Any]) -> "StudyDesign":
        stated = {key: terms[f"design.{key}"] for key in cls.model_fields if terms.get(f"design.{key}") is not None}
        named = {section: {name: terms[f"{section}.{name}"] for name in stated[section]} for section in _NAMED}
        return cls.model_validate(stated | named)


def is_entry(term: str) -> bool:
    """Whether a term is one of the design's named entries, which an amendment may add."""
    return term.partition(".")[0] in _NAMED and "." in term


def _fixed(entry: Any) -> Any:
    return {key: x for key, x in entry.items() if key not in _NOT_TERMS} if isinstance(entry, dict) else entry
