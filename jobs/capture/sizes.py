"""How much work, memory and disk a capture sweep needs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ...capture.rungs import Rung
from ..reports.words import counted, listed
from .inputs import Inputs
from .subject import Transcripts
from .unread import printable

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


def describe_sizes(inputs: Inputs, tokenized: Mapping[Transcripts, Mapping[str, Any]]) -> dict[str, Any]:
    spec, shape = inputs.spec, asdict(inputs.shape)
    rows, lines, disk = [], [], 0
    for file, about in tokenized.items():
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
    totals = {
        "shards": sum(row["shards"] * row["rungs"] for row in rows),
        "tokens": sum(row["tokens"] * row["rungs"] for row in rows),
        "gpu_bytes": gpu_memory(inputs.subject.rungs, shape),
        "cpu_bytes": worker_memory(inputs.subject.rungs, shape),
        "disk_bytes": disk,
    }
    summary = [
        f"Model: {spec.model} ({shape['family']}, {shape['layers']} layers of width {shape['hidden']})",
        f"Rungs: {', '.join(rung.name for rung in spec.rungs)}; layers: {', '.join(map(str, spec.layers))}",
        *lines,
        f"In all: {counted(totals['shards'], 'shard')} and {counted(totals['tokens'], 'token')}",
        *room_lines(totals),
    ]
    return {"model": shape, "files": rows, **totals, "summary": summary}


def room_lines(totals: Mapping[str, Any]) -> list[str]:
    gpu, cpu, disk = (_size(totals[f"{kind}_bytes"]) for kind in ("gpu", "cpu", "disk"))
    return [f"Memory per worker: about {gpu} on a GPU, or {cpu} on a CPU", f"Disk: about {disk}"]


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e8 else f"{count / 1e6:.1f} MB"
