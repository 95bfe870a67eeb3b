"""Which of a config's rungs are doses of one steering, and so have a trend without being listed as `trend_rungs`."""

from collections.abc import Sequence
from typing import Any

from .model_spec import RungSpec


def strength_ladder(rungs: Sequence[RungSpec]) -> list[str]:
    """Empty unless 3 rungs or more differ in the strength of one direction alone, and no other is steered by strength.

    The unsteered rung stands for strength 0. They go by rising strength, or by falling if none is above 0.
    """
    steered = [rung for rung in rungs if rung.steer and not rung.steer.ablate]
    if len({(x.steer.direction, x.steer.layer, _weights(x)) for x in steered if x.steer}) != 1:
        return []
    strengths = {rung.name: 0.0 for rung in rungs if not rung.steer and _weights(rung) == _weights(steered[0])}
    doses = {rung.name: rung.steer.strength or 0.0 for rung in steered if rung.steer}
    strengths |= {name: strength for name, strength in doses.items() if strength or not strengths}
    if len({*strengths.values()}) < max(3, len(strengths)):
        return []
    return sorted(strengths, key=strengths.__getitem__, reverse=max(strengths.values()) <= 0)


def _weights(rung: RungSpec) -> tuple[Any, ...]:
    form = rung.checkpoint or rung.rung or rung.name
    return form, rung.file, rung.revision, rung.dtype, tuple(rung.layers or ()), tuple(rung.modules or ())
