"""A study's analysis, on the made-up evidence of `study_analysis`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from ...jobs import analyze_ladder
from ...jobs.study.analysis import conclude
from ...stats.transfer import permutation_below
from .analyses import against_scipy
from .measuring import fastest
from .rows import BenchmarkRow, linear, listed, within
from .study_analysis import RUNGS, Planted, Size, made_up


def analysis(folder: Path) -> Iterator[BenchmarkRow]:
    sizes = (Size(bail=34 * scale, distress=13 * scale, samples=10) for scale in (1, 10))
    studies, files = [made_up(dict.fromkeys(RUNGS, Planted()), size) for size in sizes], {}
    samples = [sum(map(len, evidence.samples.values())) for evidence in studies]
    conclude(studies[0])  # pays for the imports
    seconds = [fastest(lambda evidence=evidence: files.update(conclude(evidence)[1]), 1) for evidence in studies]
    yield linear(f"Analysis and report of {listed(samples)} short samples", seconds)
    for name in ("measures.csv", "plan.yaml"):
        (folder / name).write_text(files[name], encoding="utf-8", newline="")
    ladder = fastest(partial(analyze_ladder, folder / "measures.csv", folder / "plan.yaml"))
    yield within(f"`analyze_ladder` on all its endpoints, {samples[-1]:,} samples", [ladder], 2)


def resampling(_folder: Path) -> Iterator[BenchmarkRow]:
    first, second = np.split(np.random.default_rng(0).normal(size=198), [139])
    peer = partial(stats.permutation_test, (first, second), lambda a, b, axis: a.mean(axis) - b.mean(axis))
    yield against_scipy("Two-sample permutations, 139 and 59 items", partial(permutation_below, first, second), peer)


PARTS = {part.__name__: part for part in (analysis, resampling)}
