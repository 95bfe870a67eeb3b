"""Drawing the feedback study's people and items inside a kernel."""

import numpy as np

from .compiling import step
from .draws import normals
from .lanes import Lanes, gather, lanes, where
from .parameters import Population
from .simd_math import clip

_COLUMNS = "skill lapse attenuation susceptibility words_per_second style depletion report_bias slowness"
SKILL, LAPSE, ATTENUATION, SUSCEPTIBILITY, READING, STYLE, DEPLETION, REPORT_BIAS, SLOWNESS, CUMULATIVE = range(10)


def persona_table(p: Population) -> np.ndarray:
    """The personas as [column, persona], with their cumulative shares last."""
    shares = np.cumsum([persona.share for persona in p.personas])
    columns = [[getattr(persona, column) for persona in p.personas] for column in _COLUMNS.split()]
    return np.array([*columns, shares / shares[-1]], np.float32)


@step
def pick_persona(table: np.ndarray, uniform: Lanes) -> Lanes:
    persona = lanes(0, np.int32)
    for edge in range(table.shape[1] - 1):
        persona = where(uniform >= table[CUMULATIVE, edge], persona + 1, persona)
    return persona


@step
def trait(table: np.ndarray, column: int, persona: Lanes) -> Lanes:
    return gather(table, persona + column * table.shape[1])


@step
def draw_traits(p: Population, table: np.ndarray, persona: Lanes, state: np.ndarray) -> tuple[Lanes, ...]:
    """A person's skill, lapse, attenuation and susceptibility."""
    (a, b), (c, d) = normals(state), normals(state)
    return (
        max(trait(table, SKILL, persona) + p.skill_sd * a, p.skill_min),
        clip(trait(table, LAPSE, persona) + p.lapse_sd * b, 0.0, p.lapse_max),
        clip(trait(table, ATTENUATION, persona) + p.attenuation_sd * c, 0.0, p.attenuation_max),
        max(trait(table, SUSCEPTIBILITY, persona) + p.susceptibility_sd * d, 0.0),
    )


@step
def draw_item(p: Population, state: np.ndarray) -> tuple[Lanes, Lanes]:
    """An item's clarity and appeal."""
    a, b = normals(state)
    return clip(p.clarity_mean + p.clarity_sd * a, p.clarity_min, p.clarity_max), p.appeal_sd * b
