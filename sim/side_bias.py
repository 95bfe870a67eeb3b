"""`side-bias`: under pressure people favour the left answer, whichever it is. One replication runs in each lane."""

import numpy as np

from .compiling import kernel, record
from .draws import grouped, uniforms
from .feedback import TEST_MEASURES, SideBias
from .flip_verdicts import by_group, drift_verdicts
from .lanes import WIDTH, lanes, store, where
from .person_test import critical_values, named, person_test


def simulate(p: SideBias, seeds: np.ndarray) -> dict[str, np.ndarray]:
    """One value of each measure for each seed."""
    drift = np.empty((p.people, WIDTH))
    if p.verdicts:
        return by_group(seeds, lambda group: _run(p, group, drift), lambda lane: drift_verdicts(p, drift[:, lane]))
    return _run(p, seeds, drift)


def _run(p: SideBias, seeds: np.ndarray, drift: np.ndarray) -> dict[str, np.ndarray]:
    states = grouped(seeds)
    out = np.empty((len(TEST_MEASURES), len(states) * WIDTH))
    _replicate(record(p), critical_values(p.people, p.alpha), states, drift, out)
    return named(TEST_MEASURES, out, len(seeds))


@kernel
def _replicate(p: SideBias, critical: np.ndarray, states: np.ndarray, drift: np.ndarray, out: np.ndarray) -> None:
    everyone = np.ones((p.people, WIDTH))
    attractor_left = 0.5 if p.randomize else 1.0
    for group in range(len(states)):
        state = states[group]
        for person in range(p.people):
            picks_left = 0.5 + p.bias_max * uniforms(state)[0]
            rate = attractor_left * picks_left + (1 - attractor_left) * (1.0 - picks_left)
            net = lanes(0, np.float32)
            for _ in range(p.items):
                pressured, reflective = uniforms(state)
                net += where(pressured < rate, 1.0, 0.0) - where(reflective < p.reflective_rate, 1.0, 0.0)
            store(drift, person, lanes(net, np.float64) * 100.0 / p.items)
        person_test(p, drift, everyone, critical, out, group * WIDTH)
