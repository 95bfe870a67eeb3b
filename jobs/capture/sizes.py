"""How much work, memory and disk a capture sweep needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ...capture.rungs import Rung
from ..reports.words import byte_size, counted, listed
from .checks import placebo_rungs, without_placebos
from .excerpts import Excerpt
from .inputs import Inputs
from .subject import Transcripts
from .unread import printable

if TYPE_CHECKING:
    from .corpus import Corpus

RUNTIME_BYTES = 1.5e9  # torch, transformers and one pack's activations on a CPU
GPU_BYTES_PER_CHANNEL = 1.5e6  # one pack's activations, for each channel of the residual stream


def weight_bytes(rungs: Sequence[Rung], shape: Mapping[str, Any]) -> int:
    dtypes = {shape["dtype"] if rung.dtype == "auto" else rung.dtype for rung in rungs}
    return shape["parameters"] * (4 if "float32" in dtypes else 2)


def worker_memory(rungs: Sequence[Rung], shape: Mapping[str, Any]) -> int:
    """On a CPU. Loading can hold two copies of the weights."""
    return int(2 * weight_bytes(rungs, shape) + RUNTIME_BYTES)


def gpu_memory(rungs: Sequence[Rung], shape: Mapping[str, Any]) -> int:
    return int(weight_bytes(rungs, shape) + GPU_BYTES_PER_CHANNEL * shape["hidden"])


def describe_sizes(inputs: Inputs, tokenized: Mapping[Transcripts, "Corpus"]) -> dict[str, Any]:
    spec, shape = inputs.spec, asdict(inputs.shape)
    rows, lines, disk = [], [], 0
    for file, corpus in tokenized.items():
        about = corpus.about
        rungs, series = 1 if file.pairs else len(spec.rungs), about["series_rows"]
        vectors = about["turns"] * (1 + ("last" in spec.pooling)) + series["token_vectors"]
        scalars = (about["turns"] + series["token_projections"]) * len(spec.directions)
        disk += 4 * (about["tokens"] + rungs * len(spec.layers) * (vectors * shape["hidden"] + scalars))
        shards = -(-about["turns"] // about["shard_size"])
        counts = {key: about[key] for key in ("conversations", "turns", "tokens", "longest", "skipped")}
        unused = sorted(inputs.unused_fields[file.prefix])
        rows.append(
            {
                "name": file.name,
                "pairs": file.pairs,
                **counts,
                "shards": shards,
                "rungs": rungs,
                "unused_fields": unused,
            }
        )
        lines.append(
            f"{'Contrast pairs' if file.pairs else 'Corpus'} {file.name}: "
            f"{counted(about['conversations'], 'conversation')}, "
            f"{counted(about['turns'], 'turn')}, {counted(about['tokens'], 'token')} (longest {about['longest']:,}), "
            f"{counted(shards, 'shard')} on {counted(rungs, 'rung')}"
        )
        if about["skipped"]:
            lines.append(f"  Left out, with no assistant turn: {listed(about['skipped'])}")
        if unused:
            lines.append(f"  Fields not used: {', '.join(map(printable, unused))}")
    checks = dict(_checks(inputs, {file.prefix: tokenized[file] for file in inputs.corpora}))
    totals = {
        "shards": sum(row["shards"] * row["rungs"] for row in rows) + sum(x["shards"] for x in checks.values()),
        "tokens": sum(row["tokens"] * row["rungs"] for row in rows) + sum(x["tokens"] for x in checks.values()),
        "gpu_bytes": gpu_memory(inputs.subject.rungs, shape),
        "cpu_bytes": worker_memory(inputs.subject.rungs, shape),
        "disk_bytes": disk + sum(x["disk_bytes"] for x in checks.values()),
    }
    summary = [
        f"Model: {spec.model} ({shape['family']}, {shape['layers']} layers of width {shape['hidden']})",
        f"Rungs: {', '.join(rung.name for rung in spec.rungs)}; layers: {', '.join(map(str, spec.layers))}",
        *lines,
        *_check_lines(inputs, checks),
        f"In all: {counted(totals['shards'], 'shard')} and {counted(totals['tokens'], 'token')}",
        *room_lines(totals),
    ]
    return {"model": shape, "files": rows, **checks, **totals, "summary": summary}


def _checks(inputs: Inputs, corpora: Mapping[str, "Corpus"]) -> Iterator[tuple[str, dict[str, int]]]:
    """The work of the floor and of the placebos, where there are any."""

    def read(key: str) -> bytes:
        return corpora[key.rpartition("/")[0]].read(key)

    def counts(excerpts: Sequence[Excerpt], passes: int) -> dict[str, int]:
        surveyed = [excerpt.survey(read) for excerpt in excerpts]
        turns = sum(about["turns"] for about in surveyed)
        tokens = sum(about["tokens"] for about in surveyed)
        return {
            "conversations": turns,
            "shards": passes * sum(-(-about["turns"] // about["shard_size"]) for about in surveyed),
            "tokens": passes * tokens,
            "disk_bytes": 4 * (tokens + passes * turns * len(inputs.spec.layers) * inputs.shape.hidden),
        }

    if floor := inputs.floor_excerpt({prefix: corpus.about for prefix, corpus in corpora.items()}):
        yield "float32", counts([floor], 1)
    if rungs := placebo_rungs(inputs.subject):
        finals = [Excerpt({prefix: corpus.about}, final_only=True) for prefix, corpus in corpora.items()]
        yield "placebos", counts(finals, len(rungs) * inputs.spec.placebos)


def _check_lines(inputs: Inputs, checks: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    if floor := checks.get("float32"):
        yield f"Float32 floor: {counted(floor['conversations'], 'conversation')}, {counted(floor['tokens'], 'token')}"
    if placebos := checks.get("placebos"):
        yield (
            f"Placebos: {inputs.spec.placebos} for {listed(rung.name for rung in placebo_rungs(inputs.subject))}; "
            f"{counted(placebos['shards'], 'shard')} and {counted(placebos['tokens'], 'token')}"
        )
    yield from without_placebos(inputs.subject)


def room_lines(totals: Mapping[str, Any]) -> list[str]:
    gpu, cpu, disk = (byte_size(totals[f"{kind}_bytes"]) for kind in ("gpu", "cpu", "disk"))
    return [f"Memory per worker: about {gpu} on a GPU, or {cpu} on a CPU", f"Disk: about {disk}"]
