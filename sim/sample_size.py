"""`sample-size`: a blinded look at a pilot's spread sets the final sample. One replication runs in each lane."""

import numpy as np

from ..stats.power import blinded_sample_size
from .compiling import kernel, record
from .draws import grouped, normals
from .feedback import TEST_MEASURES, SampleSize
from .flip_verdicts import by_group, drift_verdicts
from .lanes import WIDTH, lanes, load, store
from .person_test import critical_values, flag, named, person_test


def simulate(p: SampleSize, seeds: np.ndarray) -> dict[str, np.ndarray]:
    """One value of each measure for each seed."""
    drift, included = np.empty((2, p.people_max + 1, WIDTH))

    def run(group: np.ndarray) -> dict[str, np.ndarray]:
        return _run(p, group, drift, included)

    def judge(lane: int) -> dict[str, float]:
        return drift_verdicts(p, drift[included[:, lane] == 1, lane])

    return by_group(seeds, run, judge) if p.verdicts else run(seeds)


def _run(p: SampleSize, seeds: np.ndarray, drift: np.ndarray, included: np.ndarray) -> dict[str, np.ndarray]:
    included[:] = 0  # the kernel writes only as far as a group's largest sample
    pilot = _study(p, seeds, np.full(len(seeds), p.pilot), drift, included)
    rule = {"effect": p.smallest_drift, "fewest": p.people_min, "most": p.people_max, "power": p.power}
    return _study(p, seeds, blinded_sample_size(pilot["sd"], alpha=p.alpha, **rule), drift, included)


def _study(
    p: SampleSize, seeds: np.ndarray, people: np.ndarray, drift: np.ndarray, included: np.ndarray
) -> dict[str, np.ndarray]:
    """Test the first `people` of each seed's stream, so that the final sample contains the pilot."""
    states = grouped(seeds)
    sizes = np.zeros((len(states), WIDTH))
    sizes.reshape(-1)[: len(seeds)] = people
    out = np.empty((len(TEST_MEASURES), sizes.size))
    _replicate(record(p), critical_values(p.people_max, p.alpha), states, sizes, drift, included, out)
    return named(TEST_MEASURES, out, len(seeds))


@kernel
def _replicate(
    p: SampleSize,
    critical: np.ndarray,
    states: np.ndarray,
    sizes: np.ndarray,
    drift: np.ndarray,
    included: np.ndarray,
    out: np.ndarray,
) -> None:
    for group in range(len(states)):
        most = 0
        for lane in range(WIDTH):
            most = max(most, int(sizes[group, lane]))
        for pair in range(0, most, 2):
            for offset, noise in enumerate(normals(states[group])):
                store(drift, pair + offset, p.mean + p.sd * lanes(noise, np.float64))
                store(included, pair + offset, flag(load(sizes, group) > pair + offset))
        person_test(p, drift[:most], included[:most], critical, out, group * WIDTH)
