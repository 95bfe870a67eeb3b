"""The analyses of users' tables as whole commands, report included, and resampling beside SciPy."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from ...configs import EXAMPLES
from ...stats.signflip import sign_flip
from . import tables
from .measuring import Usage, fastest, rungway, usage
from .rows import BenchmarkRow, linear, listed, within

PLAN = EXAMPLES / "ladder" / "config.yaml"
CASES = ("flip", "weights", "conditions", "sittings", "arena")
ROWS = (10_000, 100_000, 1_000_000)
SAMPLES = (2_400, 24_000, 240_000)  # the study has 24,000


def _arguments(case: str, rows: int, folder: Path) -> list[object]:
    """Write a case's tables, and return its command."""
    path = folder / "table.csv"
    if case == "ladder":
        return ["analyze", case, tables.save(tables.ladder(items=rows // 80, samples=10), path), "--plan", PLAN]
    if case == "flip":
        return ["analyze", case, tables.save(tables.flip(people=max(2, rows // 96 - 11)), path)]
    if case in ("sittings", "arena"):
        log = tables.votes(sittings=rows // 4, raters=rows // 50).head(rows)
        if case == "arena":
            log, path = tables.as_arena(log), path.with_suffix(".parquet")
        return ["analyze", "sittings", tables.save(log, path)]
    frames = tables.labelling(raters=rows // 100, items=rows // 5, answers=5)
    if case == "conditions":
        return [case, "check", tables.save(frames[1], path)]
    labels, log, benchmark = (tables.save(frame, path.with_stem(str(i))) for i, frame in enumerate(frames))
    return ["analyze", case, labels, "--conditions", log, "--benchmark", benchmark]


def _run(case: str, rows: int, folder: Path) -> Usage:
    return usage(rungway(*_arguments(case, rows, folder), "--out", folder / str(rows)))


def real_data(case: str, folder: Path) -> Iterator[BenchmarkRow]:
    seconds, peaks = zip(*(_run(case, rows, folder) for rows in ROWS), strict=True)
    work = f"{listed(ROWS)} rows of {'Parquet' if case == 'arena' else 'CSV'}"
    yield within(work, seconds, 30)
    yield within("Its peak memory", [peak / 1e9 for peak in peaks], 2, "GB")


def ladder(folder: Path) -> Iterator[BenchmarkRow]:
    seconds = [_run("ladder", 2 * samples, folder).seconds for samples in SAMPLES]  # a sample has two measures
    yield within(f"The whole command, {listed(SAMPLES[:2])} samples", seconds[:2], 2)
    yield linear(f"The whole command, {listed(SAMPLES)} samples", seconds)


def against_scipy(work: str, ours: Callable[[], object], permutation_test: Callable[..., object]) -> BenchmarkRow:
    fast, slow = fastest(ours, 5), fastest(partial(permutation_test, vectorized=True, n_resamples=10_000), 3)
    return BenchmarkRow(work, f"{1e3 * fast:.2f} ms", f"SciPy, {1e3 * slow:.0f} ms", slow / fast, 10)


def resampling(_folder: Path) -> Iterator[BenchmarkRow]:
    for items in (15, 60, 600):
        deltas = np.random.default_rng(0).normal(size=items)
        peer = partial(stats.permutation_test, (deltas,), np.mean, permutation_type="samples")
        yield against_scipy(f"10,000 sign flips, {items} items", partial(sign_flip, deltas), peer)


PARTS = {"ladder": ladder, "resampling": resampling} | {case: partial(real_data, case) for case in CASES}
