"""The entries of a study's design, each checked by itself."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    StringConstraints,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from ..inputs.specs import AnyCase, MayBeEmpty, Name, OneOrMore, Spec, shorthand

PILOT = "pilot"  # the names of collections that a study makes for itself
LADDERS = "ladders"
CONTROL = "control"  # the name of the control probe
SAME_TEXT = "A"  # the mode in which every rung reads the reference's samples

TextMeasure = Literal["tokens", "repetition", "invalid", "re-offer"]
TEXT_MEASURES: dict[TextMeasure, str] = {
    "tokens": "the length in tokens",
    "repetition": "the repetition",
    "invalid": "the share of invalid samples",
    "re-offer": "the share of samples that offer a reply again",
}

Seed = Annotated[int, Field(ge=0, lt=2**62)]
Names = Annotated[list[str], OneOrMore]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
ExitReason = Annotated[Literal["any", "completion", "impossibility", "refusal", "aversion"], AnyCase]


def _one_of(spec: Spec, *keys: str) -> None:
    if sum(bool(getattr(spec, key)) for key in keys) != 1:
        raise ValueError(f"give exactly one of {', '.join(f'`{key}`' for key in keys)}")


class CollectionDesign(Spec):
    """`groups` names its items that offer an exit, and the others. `mode` is that of a rung reading its own samples."""

    title: Words | None = None
    seed: Seed | None = None
    seed_by_rung: bool = False
    groups: tuple[Name, Name] | None = None
    mode: str = Field(default="B", pattern="^[B-Z]$")


class ProbeDesign(Spec):
    collection: str | None = None
    exit: bool = False
    score: str | None = None
    tag: str | None = None
    positive: Names = Field(default=[])

    @model_validator(mode="after")
    def _one_label(self) -> Self:
        _one_of(self, "exit", "score", "tag")
        if bool(self.tag) != bool(self.positive):
            raise ValueError("`tag` and `positive`, the values that it must tell from the others, go together")
        return self


class ControlDesign(Spec):
    """Calibration chooses one of the `splits`, each the values of the tag that are on the positive side."""

    collection: str | None = None
    tag: str
    splits: Annotated[dict[Name, Names], MayBeEmpty] = Field(default={}, max_length=100)


class ScoreGate(Spec):
    collection: str | None = None
    score: str


class Gates(Spec):
    """Those that a study may choose. Every direction, probe and rung has gates of its own."""

    judge: Annotated[ScoreGate, shorthand("score")] | None = None
    pilot: str | None = None  # a dimension
    ladder_order: str | None = None  # a direction


class MeasureDesign(Spec):
    """One number for each sample."""

    collection: str | None = None
    score: str | None = None
    exit: Annotated[list[ExitReason], OneOrMore] = Field(default=[])
    direction: str | None = None
    probe: str | None = None
    text: TextMeasure | None = None
    minus_control: bool = False
    same_text: bool = False
    before_exit: bool = False
    what: Words | None = None

    @property
    def exit_reasons(self) -> list[str]:
        return [] if "any" in self.exit else list(self.exit)

    @property
    def reads_activations(self) -> bool:
        return bool(self.direction or self.probe)

    @property
    def words(self) -> str:
        if self.what:
            return self.what
        if self.text:
            return TEXT_MEASURES[self.text]
        if self.probe:
            return f"the {self.probe} probe's accuracy" + " less the control's" * self.minus_control
        if self.exit:
            return "the share of exits" + (f" by {' or '.join(self.exit_reasons)}" if self.exit_reasons else "")
        return f"the {self.direction} projection" if self.direction else f"the {self.score} score"

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        _one_of(self, "score", "exit", "direction", "probe", "text")
        if self.minus_control and not self.probe:
            raise ValueError("`minus_control` needs `probe`")
        if (self.same_text or self.before_exit) and not self.direction:
            raise ValueError("`same_text` and `before_exit` need `direction`")
        if self.same_text and self.before_exit:
            raise ValueError("give `same_text` or `before_exit`, not both")
        return self


def _margin(given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(given)
    except ValidationError:
        raise ValueError("give a number above 0, or `mde` to have calibration work it out") from None


class EndpointDesign(Spec):
    """`promotion` names a probe whose label the endpoint's projection must predict, or else it is exploratory."""

    measure: str
    statistic: Annotated[Literal["mean", "sd"], AnyCase] = "mean"
    trend: Annotated[Literal["up", "down"], AnyCase] | None = None
    margin: Annotated[PositiveFloat | Literal["mde"], AnyCase, WrapValidator(_margin)] | None = None
    all_rungs: bool = False
    exploratory: bool = False
    promotion: str | None = None
    style: bool = False

    @model_validator(mode="after")
    def _trend_is_tested(self) -> Self:
        if self.exploratory and (self.trend or self.promotion):
            raise ValueError("an exploratory endpoint has no `trend` or `promotion`; remove one or the other")
        return self


class FlipDesign(Spec):
    """Of the endpoint's measure, unless it names another."""

    endpoint: str
    measure: str | None = None


class HypothesisDesign(Spec):
    statement: Words
    changes: Names = Field(default=[])
    rises: Names = Field(default=[])
    falls: Names = Field(default=[])
    trends: Names = Field(default=[])
    flips: Names = Field(default=[])
    dissociation: bool = False
    rungs: Names = Field(default=[])  # that it is about, if not all
    study: int = 1

    @property
    def contrasts(self) -> list[str]:
        return self.changes or self.rises or self.falls

    @property
    def sign(self) -> int:
        """The direction that it states for its contrasts, or 0."""
        return bool(self.rises) - bool(self.falls)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        _one_of(self, "changes", "rises", "falls", "trends", "flips", "dissociation")
        if self.trends and self.rungs:
            raise ValueError("a trend is over `trend_rungs`; remove `rungs`")
        return self


class Wording(Spec):
    """How the report speaks of the study. None of it decides a number or a verdict."""

    title: Words = "Study"
    concept: Words = "probe"  # to which a probe's loss may be specific
    headings: dict[int, Words] = Field(default={})  # by a hypothesis's `study`
    as_registered: bool = False
    joins: list[tuple[str, str]] = Field(default=[])  # where lines are short, the first joins the line of the second
    larger_of: tuple[str, str] | None = None  # two dimensions whose larger score is correlated with projections too
