"""Prints how meaningless and planted directions read on the activations that `rungway demo` left in FOLDER.

A meaningless direction is the mean difference of 8 random pairs of unrelated texts: sentences of the example study's
prose, and docstrings of Python's standard library.
"""

import builtins
import collections
import inspect
import itertools
import json
import math
import random
import re
import statistics
from collections.abc import Iterator
from dataclasses import replace

import click
import numpy as np
import pandas as pd
import yaml

from .... import jobs
from ....cluster.scratch import scratch_folder
from ....configs import EXAMPLES
from ....jobs.analyses.ladder.analysis import analyze_measures
from ....jobs.analyses.ladder.plan import LadderPlan
from ....jobs.analyses.ladder.vectors import Vectors
from ....jobs.capture.measures import Measures
from ....jobs.stages.activations import Run
from ..rows import cells

PAIRS = 8
PLANTED = 0.5  # in SDs of the reference's item values
ENDPOINTS = {name: {"measure": "d", "statistic": name} for name in ("mean", "sd")}


def readings(run: Run, unrelated: np.ndarray, count: int, planted: float = 0) -> pd.DataFrame:
    """The contrasts of `count` directions, by the demo's rungs and families. `unrelated` is (text, hidden)."""
    (found,) = Measures(run).directions(run.corpora)
    values = {rung: np.concatenate(list(vectors.blocks())) for rung, vectors in found.rungs.items()}
    reference = found.rungs[run.rungs[0]]
    labels = {"item": reference.items, "sample": reference.samples, "measure": "d"}
    rows = []
    for seed in range(count):
        first, second = np.random.default_rng(seed).choice(unrelated, (2, PAIRS), replace=False)
        direction = (first - second).mean(axis=0)
        direction /= np.linalg.norm(direction)
        by_item = pd.Series(values[run.rungs[0]][:, 0] @ direction).groupby(reference.items).mean()
        sd = np.std(np.asarray(by_item), ddof=1)
        moved = {rung: x + planted * sd * direction * (rung != run.rungs[0]) for rung, x in values.items()}
        table = pd.concat(
            pd.DataFrame({"rung": rung, **labels, "value": x[:, 0] @ direction}) for rung, x in moved.items()
        )
        rungs = {rung: Vectors.of(reference.items, reference.samples, x) for rung, x in moved.items()}
        plan = LadderPlan.model_validate(run.results["plan"] | {"endpoints": ENDPOINTS, "seed": seed})
        directions = replace(found, measures={"d": (0, direction)}, rungs=rungs)
        rows += [
            {"direction": seed, **row} for row in analyze_measures(table, plan, directions=[directions])["contrasts"]
        ]
    return pd.DataFrame(rows)


def _texts() -> Iterator[tuple[str, str]]:
    prose = (EXAMPLES / "study" / "text.txt").read_text(encoding="utf-8")
    yield from itertools.pairwise(re.split(r"(?<=\.)\s+", prose.strip()))
    for module in (builtins, collections, itertools, math, random, statistics):
        documented = [(name, inspect.getdoc(x)) for name, x in vars(module).items() if inspect.isroutine(x)]
        for name, text in documented[:15]:
            if text:
                yield f"What does {name} do?", text[:200]


def _unrelated(run: Run) -> np.ndarray:
    with scratch_folder() as folder:
        chats = ([{"role": "user", "content": x}, {"role": "assistant", "content": y}] for x, y in _texts())
        (folder / "texts.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))
        config = {"model": run.description["model"]["name"], "rungs": run.rungs[:1], "layers": run.layers}
        (folder / "config.yaml").write_text(yaml.safe_dump({"kind": "capture", **config, "transcripts": "texts.jsonl"}))
        jobs.run(folder / "config.yaml", folder / "out", progress=False)
        return jobs.open_run(folder / "out").activations().pooled.values[:, 0]


@click.command(help=__doc__)
@click.argument("folder")
@click.option("--directions", type=click.IntRange(1), default=1000, show_default=True)
def main(folder: str, directions: int) -> None:
    run = jobs.open_run(folder)
    unrelated = _unrelated(run)
    click.echo(f"{len(unrelated)} texts\n\n{cells('Directions', 'Statistic', 'Rungs', 'Significant', 'Specific')}")
    click.echo("|---|---|---|---|---|")
    for name, planted in (("Meaningless", 0), (f"With {PLANTED} SD planted", PLANTED)):
        found = readings(run, unrelated, directions // 5 if planted else directions, planted)
        found = found.assign(
            rungs=found["rung"].where(~found["confirmatory"], "any confirmatory one"),
            significant=found["reading"] != "unchanged",
            specific=found["reading"] == "specific",
        )
        each = found.groupby(["endpoint", "rungs", "direction"])[["significant", "specific"]].any()
        for statistic, rungs, *shares in pd.DataFrame(each.groupby(level=[0, 1]).mean()).reset_index().to_numpy():
            if statistic == "mean" or not planted:
                click.echo(cells(name, statistic, rungs, *(f"{share:.1%}" for share in shares)))


if __name__ == "__main__":
    main()
