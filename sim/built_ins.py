"""The built-in models, described without importing numba, so that a driver can plan and report without it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from . import ladder_power
from .feedback import (
    AUDIT_MEASURES,
    FLIP_MEASURES,
    LABELLING_MEASURES,
    PULL_MEASURES,
    TEST_MEASURES,
    VERDICT_MEASURES,
    FlipTest,
    Labelling,
    SampleSize,
    SideBias,
)
from .parameters import Parameters


@dataclass(frozen=True)
class BuiltIn:
    """Its module's `simulate` takes (parameters, seeds), or (rng, size, parameters) if it has a `batch`."""

    module: str
    parameters: type[Parameters]
    measures: Callable[[Any], Sequence[str]]
    headline: tuple[str, ...]  # the measures that a summary shows
    nanoseconds: Callable[[Any], float]  # roughly, for one replication; it only sizes shards
    batch: int | None = None
    version: int = 1  # raise it whenever a seed would give other numbers

    @property
    def simulate(self) -> Callable[..., Any]:
        return import_module(self.module, __package__).simulate


DESCRIBED = {
    "flip-test": BuiltIn(
        ".flip_test",
        FlipTest,
        lambda p: FLIP_MEASURES + (VERDICT_MEASURES + PULL_MEASURES) * p.verdicts,
        ("drift_shown", "pull_shown", "significant", "confirmed", "d", "sd"),
        lambda p: 2 * p.people * (p.items + 12) + 3e6 * p.verdicts,
    ),
    "sample-size": BuiltIn(
        ".sample_size",
        SampleSize,
        lambda p: TEST_MEASURES + VERDICT_MEASURES * p.verdicts,
        ("drift_shown", "significant", "confirmed", "people"),
        lambda p: 6 * (p.people_max + p.pilot) + 1e6 * p.verdicts,
    ),
    "side-bias": BuiltIn(
        ".side_bias",
        SideBias,
        lambda p: TEST_MEASURES + VERDICT_MEASURES * p.verdicts,
        ("drift_shown", "significant", "d"),
        lambda p: p.people * (p.items + 8) + 1e6 * p.verdicts,
    ),
    "labelling": BuiltIn(
        ".labelling",
        Labelling,
        lambda p: LABELLING_MEASURES + AUDIT_MEASURES * p.verdicts,
        ("lean_reduced.sharp_within", "lean.equal", "lean.sharp_within", "ess.sharp_within"),
        lambda p: p.items * p.labels_per_item * (12 + 20 / p.session_length + 15_000 * p.verdicts) + 30 * p.raters,
    ),
    "ladder-power": BuiltIn(
        ".ladder_power",
        ladder_power.LadderPower,
        ladder_power.measures,
        ("power", "trend_power", "family_error.representation", "false_dissociation"),
        lambda p: (2 * p.rungs - 1) * (p.flips * (8 + p.items / 5) + 500 * p.items),
        batch=100,
        version=2,
    ),
}
