"""One replication of a study: draw its data, analyse them, and return what you want averaged.

Draw every random number from `rng`. Modules beside this file can be imported, and travel with it to the workers.
For more speed, add an argument called `size` and return arrays of that many replications.
"""

import numpy as np
from scipy import special


def simulate(rng: np.random.Generator, people: int, effect: float, skew: float) -> dict[str, float | bool]:
    """Two log-normal groups of `people` each, whose means differ by `effect` standard deviations."""
    control, treated = rng.lognormal(0, skew, (2, people))
    treated += effect * np.sqrt(np.expm1(skew**2) * np.exp(skew**2))

    difference = treated.mean() - control.mean()
    a, b = control.var(ddof=1) / people, treated.var(ddof=1) / people
    degrees_of_freedom = (people - 1) * (a + b) ** 2 / (a**2 + b**2)
    p = 2 * special.stdtr(degrees_of_freedom, -abs(difference) / np.sqrt(a + b))
    return {"significant": p < 0.05, "difference": difference}
