"""How often each test of users' tables fires when there is no effect.

python -m rungway.scripts.benchmarks.nulls
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from ... import jobs
from ...cluster.scratch import scratch_folder
from . import tables


@click.command(help=__doc__)
@click.option("--studies", default=1000, show_default=True)
@click.option("--only", multiple=True, type=click.Choice(["flip", "sittings", "weights"]))
def main(studies: int, only: tuple[str, ...]) -> None:
    alarms, levels = defaultdict(list), {}
    with scratch_folder() as folder:
        for case in only or ("flip", "sittings", "weights"):
            for seed in range(studies):
                for name, level, fired in _alarms(case, seed, folder):
                    alarms[name].append(fired)
                    levels[name] = level
    for name, fired in alarms.items():
        error = np.sqrt(levels[name] * (1 - levels[name]) / len(fired))
        click.echo(f"{name:<42}{np.mean(fired):6.1%}   level {levels[name]:.1%} ± {error:.1%}")


def _alarms(case: str, seed: int, folder: Path) -> Iterator[tuple[str, float, bool]]:
    """Each test's name, its level, and whether it fired on one study with no effect."""
    path = folder / "table.parquet"
    if case == "flip":
        found = jobs.analyze_flip(tables.save(tables.flip(seed, drift=0), path))
        yield "flip: primary", 0.05, found["p"] < 0.05
        yield "flip: reverse verdict", 0.025, found["verdict"] == "reverse"
        yield "flip: control arm", 0.05, found["control"]["net"] is not None
        for row in found["robustness"]:
            yield f"flip: {row['name']}", 0.05, (row["p"] or row["p_two_sided"] or 1) < 0.05
    elif case == "sittings":
        rows = jobs.analyze_sittings(tables.save(tables.votes(seed, 1500, 500, slope=0), path))["styles"]
        yield "sittings: length", 0.05, rows[-1]["p"] < 0.05
        yield "sittings: any style, after Holm", 0.05, any(row["p_holm"] < 0.05 for row in rows)
    else:
        yield from _weight_alarms(seed, folder)


def _weight_alarms(seed: int, folder: Path) -> Iterator[tuple[str, float, bool]]:
    def audit(frames: tuple[Any, ...]) -> dict[str, Any]:
        labels, log, benchmark = (tables.save(frame, folder / f"{i}.parquet") for i, frame in enumerate(frames))
        return jobs.analyze_weights(labels, conditions=log, benchmark=benchmark)

    labels, log, benchmark = tables.labelling(seed, pull=0)
    yield "weights: a lean is shown", 0.05, audit((labels, log, benchmark))["recommendation"] != "record"
    # Now there is a lean, but it has nothing to do with the sessions' conditions, so no weighting reduces it.
    labels.loc[np.random.default_rng([seed, 1]).random(len(labels)) < 0.2, "choice"] = "attractor"
    sharp = audit((labels, log, benchmark))["weightings"][-1]
    yield "weights: a reduction is shown", 0.025, sharp["removed"]["ci_low"] > 0


if __name__ == "__main__":
    main()
