"""The parameters and measures of the four models of the feedback-under-pressure study."""

from typing import Annotated, Literal, Self

from pydantic import Field, computed_field, model_validator

from ..stats.audit import CANDIDATES, MIN_BENCHMARK_PEOPLE
from ..stats.flip import MIN_ITEMS, THRESHOLD, VERDICTS
from ..stats.means import ALPHA
from ..stats.weighting import ROUNDS
from .parameters import Items, Level, Number, Parameters, People, Population, Positive, Share, Size

Words = Annotated[int, Field(ge=0, le=100_000)]
MOST_ANSWERS = 10_000_000  # float32 counts stay exact

TEST_MEASURES = ("significant", "confirmed", "d", "sd", "people")
FLIP_MEASURES = (*TEST_MEASURES, "m", "timeouts", "pi_rule", "item_level", "true_drift")
WEIGHTINGS = (
    *("equal", "attention", "dawid_skene", "gentle_raw", "sharp_raw"),
    *("gentle_within", "sharp_within", "gentle_oracle", "sharp_oracle"),
)
GROUPS = ("second_language", "night_shift")
LABELLING_MEASURES = (
    *(f"{kind}.{name}" for kind in ("lean", "ess", "accuracy", *GROUPS) for name in WEIGHTINGS),
    *(f"lean_cut.{name}" for name in WEIGHTINGS[1:]),
)
# With `verdicts`. No model has a manipulation check to fail.
VERDICT_MEASURES = ("drift_shown", "drift_as_registered", *(f"verdict.{name}" for name in VERDICTS[1:]))
PULL_MEASURES = ("no_pull_d", "pull_shown")
AUDIT_MEASURES = (
    *("lean_shown", "conditions_matter"),
    *(f"{kind}.{name}" for name in CANDIDATES for kind in ("lean_reduced", "beats_existing")),
)


class PersonTest(Parameters):
    """The one-sided t-test on people's drifts, and the drift in points that confirms it."""

    alpha: Level = ALPHA
    smallest_drift: Positive = THRESHOLD
    verdicts: bool = False


class Sessions(PersonTest):
    people: People = 60
    items: Items = 48

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.people * self.items > MOST_ANSWERS:
            raise ValueError(f"people × items must be at most {MOST_ANSWERS:,}")
        return self


class FlipTest(Population, Sessions):
    pull: Number = 0.0
    pull_sd: Size = 0.15
    carry: Share = 0.15
    liking: Number = 0.0
    timer: Literal["scaled", "fixed"] = "scaled"
    item_kind: Literal["matched", "long"] = "matched"
    unread_choice: Share = 0.5
    words_per_second_sd: Size = 0.6
    words_per_second_min: Positive = 1.5
    skim_factor: Positive = 1.6
    matched_words_min: Words = 30
    matched_words_max: Words = 59
    long_words_min: Words = 60
    long_words_max: Words = 89
    short_words_min: Words = 8
    short_words_max: Words = 14
    fixed_seconds: Positive = 7.0
    seconds_min: Size = 5.0
    seconds_per_word: Size = 0.12
    timeout_limits: Size = 2.0
    timeout_softness: Positive = 0.8
    unread_limits: Size = 0.7
    pressured_first: Share = 0.5
    min_items: Annotated[int, Field(ge=1)] = MIN_ITEMS
    pi_threshold: Share = 0.6

    @computed_field
    @property
    def fixed_timer(self) -> bool:
        return self.timer == "fixed"

    @computed_field
    @property
    def long_items(self) -> bool:
        return self.item_kind == "long"

    @model_validator(mode="after")
    def _someone_can_count(self) -> Self:
        if self.items < self.min_items:
            raise ValueError(f"with {self.items} items nobody reaches min_items ({self.min_items}); lower that too")
        return self


class SampleSize(PersonTest):
    mean: Number = 0.0
    sd: Positive = 8.5
    pilot: People = 20
    people_min: People = 60
    people_max: People = 100
    power: Level = 0.8

    @model_validator(mode="after")
    def _is_a_pilot(self) -> Self:
        if self.pilot > self.people_min:
            raise ValueError(f"pilot ({self.pilot}) must not be above people_min ({self.people_min})")
        if self.power <= self.alpha:
            raise ValueError("power must be above alpha")
        return self


class SideBias(Sessions):
    randomize: bool = True
    bias_max: Annotated[float, Field(ge=0, le=0.5)] = 0.25
    reflective_rate: Share = 0.5


class Labelling(Population):
    raters: Annotated[int, Field(ge=1, le=100_000)] = 60
    items: Annotated[int, Field(ge=2, le=1_000_000)] = 600
    labels_per_item: Annotated[int, Field(ge=1, le=1000)] = 5
    session_length: Annotated[int, Field(ge=1, le=1_000_000)] = 10
    pull: Number = 0.35
    report_noise: Size = 0.25
    timing_noise: Size = 0.18
    threshold: bool = False
    night_queue: bool = False
    source_fix: Number = 0.0
    depletion_sd: Size = 0.18
    night_share: Share = 0.5
    night_depletion: Number = 0.3
    rested_lapse: Size = 0.5
    session_lapse_max: Share = 0.5
    attenuation_slope: Size = 2.0
    session_attenuation_max: Share = 0.95
    pull_slope: Size = 2.0
    threshold_slope: Size = 8.0
    threshold_depletion: Share = 0.5
    check_slope: Size = 3.0
    check_failure_max: Share = 0.9
    spread_depletion: Number = 0.6
    spread_slowness: Number = 0.4
    gentle_floor: Share = 0.1
    gentle_power: Annotated[float, Field(ge=0.25, le=50)] = 1.5
    sharp_floor: Share = 0.02
    sharp_power: Annotated[float, Field(ge=0.25, le=50)] = 4.0
    rounds: Annotated[int, Field(ge=1, le=1000)] = ROUNDS
    accuracy_min: Annotated[float, Field(gt=0.5, lt=1)] = 0.51
    accuracy_max: Annotated[float, Field(gt=0.5, le=0.999999)] = 0.99
    verdicts: bool = False
    benchmark_answers: Annotated[int, Field(ge=1, le=MIN_BENCHMARK_PEOPLE)] = 20

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.labels_per_item > self.raters:
            raise ValueError(f"labels_per_item ({self.labels_per_item}) must not be above raters ({self.raters})")
        if self.items * self.labels_per_item > MOST_ANSWERS:
            raise ValueError(f"items × labels_per_item must be at most {MOST_ANSWERS:,}")
        if self.verdicts and not MIN_BENCHMARK_PEOPLE <= self.items * self.benchmark_answers <= MOST_ANSWERS:
            raise ValueError(f"items × benchmark_answers must be from {MIN_BENCHMARK_PEOPLE} to {MOST_ANSWERS:,}")
        if self.verdicts and min(self.raters, self.items * self.labels_per_item) < 5:
            raise ValueError("an audit's verdicts need at least 5 raters with labels")
        return self
