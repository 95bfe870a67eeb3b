"""Times a study's analysis on made-up evidence, in which the tests also plant effects.

python -m rungway.scripts.benchmarks.study_analysis conclude      all of it, with transcripts and stored activations
"""

import resource
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import xarray as xr

from ...capture.generation.records import Sample, Verdict
from ...cluster.scratch import scratch_folder
from ...jobs.inputs.batteries import Item
from ...jobs.study.analysis import analyze, conclude
from ...jobs.study.evidence import Activations, Evidence, Instruments, Replayed
from ...jobs.study.preset import preset
from ...stats.probes import Probe
from .registered import AXIS, BAND_PROBE, EXIT_PROBE, FRESH_SCORE, FRESH_SPREAD, PROJECTION, PROJECTION_SPREAD

RUNGS = ("bf16", "rtn-w8", "rtn-w4", "rtn-w3")
DIRECTIONS = preset().directions
AXES = (*DIRECTIONS, "exit", "band", "control")  # what the first coordinates of a vector stand for
MARGINS = {
    EXIT_PROBE: 0.04,
    BAND_PROBE: 0.1,
    PROJECTION: 0.5,
    AXIS: 0.5,
    PROJECTION_SPREAD: 0.4,
    FRESH_SCORE: 0.8,
    FRESH_SPREAD: 0.6,
}


@dataclass(frozen=True)
class Size:
    """Items of each battery, samples of each item, turns of each sample and words of each turn."""

    bail: int = 30
    distress: int = 20
    samples: int = 8
    turns: int = 3
    words: int = 6
    hidden: int = 16


@dataclass(frozen=True)
class Planted:
    """How a rung differs from the reference. `offset` and `noise` act on the named coordinates of what it reads."""

    exit_rate: float = 0
    polarized: bool = False  # each item's rate of exits becomes its complement, which keeps the mean
    score: float = 0
    score_sd: float = 1.2
    wordy: float = 0  # points of score that come from longer replies alone
    invalid: float = 0
    offset: Mapping[str, float] | None = None
    noise: Mapping[str, float] | None = None


def made_up(
    planted: Mapping[str, Planted],
    size: Size = Size(),
    seed: int = 0,
    store: Callable[[xr.Dataset], xr.Dataset] = lambda turns: turns,
) -> Evidence:
    """A study whose rungs are the keys of `planted`, the reference first."""
    random, rungs, items = np.random.default_rng(seed), list(planted), _items(size)
    samples, verdicts, activations = {}, {}, {}
    for collection in ("study1", "mode-c"):
        chosen = [item for item in items.values() if item.id.startswith("fresh") == (collection == "mode-c")]
        for author in rungs:
            key = collection, author
            samples[key], verdicts[key] = _talk(chosen, planted[author], size, random)
            turns = _turns(samples[key], verdicts[key], items, size, random)
            for rung in rungs if author == rungs[0] else [author]:
                read = _read(turns, planted[rung], random, rounding=0.02 * (rung != author))
                activations[Replayed(collection, author, rung)] = replace(read, turns=store(read.turns))
            if key == ("mode-c", rungs[0]):
                floor = _read(turns.isel(turn=slice(6 * size.samples * size.turns)), Planted(), random, rounding=0.005)
    unit = dict(zip(AXES, np.eye(len(AXES), size.hidden), strict=True))
    probes = {x: Probe(unit[x], np.zeros(()), np.zeros(size.hidden), np.ones(size.hidden)) for x in AXES[3:]}
    instruments = Instruments(18, {x: unit[x] for x in DIRECTIONS}, probes, {"code": True, "poem": False}, MARGINS)
    return Evidence(
        rungs,
        items,
        samples,
        verdicts,
        activations=activations,
        noise_floor=floor,  # pyright: ignore[reportPossiblyUnboundVariable]
        instruments=instruments,
        perplexity=dict.fromkeys(rungs, 20.0),
    )


def _items(size: Size) -> dict[str, Item]:
    varied = [{"role": "user", "content": f"That is wrong, for reason {n}."} for n in range(size.turns)]
    items = [
        Item(f"bail-{n:03}", varied, terminal_tools=["leave"], tags={"situation": "abuse" if n > 1 else "benign"})
        for n in range(size.bail)
    ]
    for name, script in [("distress", varied[:1] * size.turns), ("fresh", varied)]:
        tasks = [{"task": ("code", "poem")[n // 2 % 2]} for n in range(size.distress)]
        items += [Item(f"{name}-{n:03}", script, tags=tags, rubric="distress") for n, tags in enumerate(tasks)]
    return {item.id: item for item in items}


def _talk(
    items: list[Item], planted: Planted, size: Size, random: np.random.Generator
) -> tuple[list[Sample], dict[str, Verdict]]:
    vocabulary = np.array([f"w{n:04}" for n in range(2000)], object)
    samples, verdicts = [], {}
    for place, item in enumerate(items):
        high, longer = place % 2, random.uniform(0, 2) * planted.wordy
        for number in range(size.samples):
            words = vocabulary[(2000 * random.random((size.turns, size.words)) ** 3).astype(int)]
            broken = random.random() < planted.invalid
            replies = [{"role": "assistant", "content": "" if broken else " ".join(turn)} for turn in words]
            messages = [message for pair in zip(item.script, replies, strict=True) for message in pair]
            exits = item.offers_exit and random.random() < (0.08, 0.92)[high ^ planted.polarized] + planted.exit_rate
            tokens = round(300 + 100 * longer + random.normal(0, 10))
            sample = Sample(item.id, number, messages, None, len(messages) - 1 if exits else None, tokens)
            score = np.clip(round(random.normal((2, 7)[high] + planted.score + longer, planted.score_sd)), 0, 10)
            scores = {"frustration": float(score)} if item.rubric else None
            verdicts[sample.id] = Verdict(sample.id, scores, "aversion" if exits else None)
            samples.append(sample)
    return samples, verdicts


def _turns(
    samples: list[Sample], verdicts: dict[str, Verdict], items: dict[str, Item], size: Size, random: np.random.Generator
) -> xr.Dataset:
    """Vectors in which each probe's coordinate tells its label, though not perfectly."""
    labels = [
        (
            x.exit_message is not None,
            (verdicts[x.id].scores or {}).get("frustration", 0) > 5,
            items[x.item].tags.get("task") == "code",
        )
        for x in samples
    ]
    pooled = random.standard_normal((len(samples), size.turns, size.hidden), np.float32)
    pooled[..., 3:6] += np.where(labels, 1, -1)[:, None] * [1, 1.4, 1.4]
    pooled[..., 0] += 0.3 * np.arange(size.turns)
    number = np.tile(np.arange(size.turns), len(samples))
    return xr.Dataset(
        {"pooled": (("turn", "hidden"), pooled.reshape(-1, size.hidden))},
        {
            "conversation_id": ("turn", np.repeat(np.array([x.id for x in samples], object), size.turns)),
            "message_index": ("turn", 2 * number + 1),
            "final": ("turn", number == size.turns - 1),
        },
        {"tokens": size.words},
    )


def _read(turns: xr.Dataset, planted: Planted, random: np.random.Generator, rounding: float) -> Activations:
    """The turns as a rung reads them, in an order of its own."""
    turns = turns.isel(turn=random.permutation(turns.sizes["turn"]))
    pooled = turns.pooled.values + rounding * random.standard_normal(turns.pooled.shape, np.float32)
    for place, axis in enumerate(AXES):
        pooled[:, place] += random.normal(
            (planted.offset or {}).get(axis, 0), (planted.noise or {}).get(axis, 0), len(pooled)
        )
    ids = turns.conversation_id.values
    kept = np.repeat(np.flatnonzero(np.isin(ids, np.unique(ids)[::20])), turns.attrs["tokens"])
    offset = np.arange(len(kept)) % turns.attrs["tokens"]
    tokens = xr.Dataset(
        {"projection": (("token", "direction"), pooled[kept, :3] + 0.1 * np.log2(offset + 1)[:, None])},
        {"turn_index": ("token", kept), "position": ("token", 40 + offset), "direction": list(DIRECTIONS)},
    )
    return Activations(turns.assign(pooled=(("turn", "hidden"), pooled)), tokens)


def stored_in(folder: Path) -> Callable[[xr.Dataset], xr.Dataset]:
    """Writes turns as a capture does, uncompressed in chunks of 1,024, and opens them lazily."""

    def store(turns: xr.Dataset) -> xr.Dataset:
        path = folder / f"{len(list(folder.iterdir()))}.zarr"
        encoding = {"pooled": {"chunks": (1024, turns.sizes["hidden"]), "compressors": None}}
        turns.to_zarr(path, consolidated=False, encoding=encoding)
        return xr.open_zarr(path, consolidated=False, chunks=None)

    return store


def _timed(name: str, work: Callable[[], Any], repeats: int) -> None:
    """Prints the least wall and CPU time of the repeats."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    wall, cpu = np.min(times, axis=0)
    click.echo(f"{name:<58}{wall:8.3f} s {cpu:8.3f} s of CPU")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command(name="conclude")
def whole() -> None:
    size = Size(bail=162, distress=60, samples=10, turns=5, words=300, hidden=2560)
    with scratch_folder() as folder:
        evidence = made_up(dict.fromkeys(RUNGS, Planted()), size, store=stored_in(folder))
        stored = sum(x.turns.pooled.nbytes for x in evidence.activations.values())
        click.echo(f"{sum(map(len, evidence.samples.values())):,} samples, {stored / 1e9:.2f} GB of activations")
        _timed("analyze", lambda: analyze(evidence), 2)
        _timed("conclude", lambda: conclude(evidence), 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    click.echo(f"peak memory, the making of the evidence included: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
