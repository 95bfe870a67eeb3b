"""Times the analyses of users' tables, and measures their false-alarm rates.

python -m rungway.scripts.benchmarks.analyses                 each command on a million rows, report included
python -m rungway.scripts.benchmarks.analyses resampling      a study-sized ladder, and sign flips against SciPy
python -m rungway.scripts.benchmarks.analyses nulls           how often each test fires when there is no effect
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import click
import numpy as np

from ... import configs, jobs
from . import tables

PLAN = Path(configs.__file__).with_name("ladder") / "config.yaml"
CASES = ["ladder", "flip", "weights", "conditions", "sittings", "arena"]


def _arguments(case: str, rows: int, suffix: str, folder: Path) -> list[object]:
    """Write a case's tables, and return its command."""
    path = folder / f"table.{suffix}"
    if case == "ladder":
        return ["analyze", case, tables.save(tables.ladder(items=rows // 80, samples=10), path), "--plan", PLAN]
    if case == "flip":
        return ["analyze", case, tables.save(tables.flip(people=max(2, rows // 96 - 11)), path)]
    if case in ("sittings", "arena"):
        log = tables.votes(sittings=rows // 4, raters=rows // 50).head(rows)
        if case == "arena":
            log, path = tables.as_arena(log), path.with_suffix(".jsonl" if suffix == "jsonl" else ".parquet")
        return ["analyze", "sittings", tables.save(log, path)]
    frames = tables.labelling(raters=rows // 100, items=rows // 5, answers=5)
    labels, log, benchmark = (tables.save(frame, path.with_stem(str(i))) for i, frame in enumerate(frames))
    weights = ["analyze", case, labels, "--conditions", log, "--benchmark", benchmark]
    return weights if case == "weights" else [case, "check", log]


@click.group(invoke_without_command=True, help=__doc__)
@click.option("--rows", default=1_000_000, type=click.IntRange(1000), show_default=True)
@click.option("--format", "suffix", default="csv", type=click.Choice(["csv", "jsonl", "parquet"]), show_default=True)
@click.option("--only", multiple=True, type=click.Choice(CASES))
@click.pass_context
def main(context: click.Context, rows: int, suffix: str, only: tuple[str, ...]) -> None:
    for case in () if context.invoked_subcommand else only or CASES:
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1) as pool:  # a child starts with its parent's peak memory, so keep ours small
                arguments = pool.submit(_arguments, case, rows, suffix, Path(folder)).result()
            command = [Path(sys.executable).with_name("rungway"), *arguments, "--out", Path(folder, "out")]
            start = time.perf_counter()
            process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise click.ClickException(f"{case} failed")
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            click.echo(f"{case:<11}{rows:>10,} rows {time.perf_counter() - start:6.1f} s {peak / 1e9:5.2f} GB")


@main.command()
def resampling() -> None:
    from scipy import stats

    from ...stats.signflip import sign_flip

    with tempfile.TemporaryDirectory() as folder:
        table = tables.save(tables.ladder(items=600, samples=10), Path(folder, "measures.csv"))
        seconds = min(timeit.repeat(lambda: jobs.analyze_ladder(table, PLAN), number=1, repeat=3))
    click.echo(f"ladder analysis of 24,000 samples, from the file: {seconds:.2f} s")
    for items in (15, 60, 600):
        deltas = np.random.default_rng(0).normal(size=items)
        ours, theirs = (
            min(timeit.repeat(test, number=1, repeat=5))
            for test in (
                lambda deltas=deltas: sign_flip(deltas),
                lambda deltas=deltas: stats.permutation_test(
                    (deltas,), np.mean, permutation_type="samples", vectorized=True, n_resamples=10_000
                ),
            )
        )
        click.echo(f"{items:>4} items: {1e3 * ours:6.2f} ms, SciPy {1e3 * theirs:6.1f} ms, {theirs / ours:.0f}x")


@main.command()
@click.option("--studies", default=1000, show_default=True)
@click.option("--only", multiple=True, type=click.Choice(["flip", "sittings", "weights"]))
def nulls(studies: int, only: tuple[str, ...]) -> None:
    alarms, levels = defaultdict(list), {}
    with tempfile.TemporaryDirectory() as folder:
        for case in only or ("flip", "sittings", "weights"):
            for seed in range(studies):
                for name, level, fired in _alarms(case, seed, Path(folder)):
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
