"""How much work, memory and disk a capture sweep needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...capture.checkpoints import stated_config
from ...capture.excerpts import Excerpt
from ...capture.rungs import Rung
from ...capture.transcripts import Transcripts
from ...cluster.messages import counted, listed
from ...cluster.placement import Needs
from ..inputs.transcripts.unread import printable
from ..stages.capture import CaptureRequest
from ..stages.checks import check_placebos, placebo_rungs, without_placebos
from ..stages.memory import CPU_WORKERS_PER_NODE, gpu_memory, room_lines, worker_memory
from ..stages.tokenize import tokenized
from .config import CaptureConfig

if TYPE_CHECKING:
    from ...capture.corpus import Corpus


# Tokens times parameters: about 15 seconds on two cores, which is what Ray and an actor take to start.
SHORT_WORK = 1e12
SHORT_SHARDS = 200
LOAD_TOKENS = 100  # loading a rung takes about as long as reading so many


def capture_needs(rungs: Sequence[Rung], shape: Mapping[str, Any], requests: Sequence[CaptureRequest]) -> Needs:
    tokens = sum(request.tokens.about["tokens"] for request in requests)
    shards = sum(-(-request.tokens.size // request.tokens.shard_size) for request in requests)
    short = (tokens + LOAD_TOKENS * len(requests)) * shape["parameters"] < SHORT_WORK and shards < SHORT_SHARDS
    return Needs(
        gpu_memory(rungs, shape), worker_memory(rungs, shape), CPU_WORKERS_PER_NODE, shards=shards, short=short
    )


def rough_needs(config: CaptureConfig) -> Needs:
    """From the sizes of files, before transformers is imported. The job is `short` unless it is plainly not."""
    spec = config.spec
    tokens = sum(entry.file.stat().st_size for entry in spec.transcripts) / 8
    width = stated_config(Path(config.subject.source.folder)).get("hidden_size")
    parameters = 10 * width**2 * (max(spec.layers) + 1) if isinstance(width, int) else 0
    return Needs(gpu_memory=1, short=len(spec.rungs) * tokens * parameters < SHORT_WORK)


def plan_capture(config: CaptureConfig) -> dict[str, Any]:
    for name in config.spec.directions.keys() - config.pairs.keys():
        config.given_direction(name)
    files = [*config.corpora, *config.pairs.values()]
    corpora = {file: tokenized(config.subject, file, config.shape, config.spec.shard_size) for file in files}
    check_placebos(config.subject, placebo_rungs(config.subject))
    return _sizes(config, corpora)


def _sizes(config: CaptureConfig, corpora: Mapping[Transcripts, "Corpus"]) -> dict[str, Any]:
    spec = config.spec
    shape = asdict(config.shape)
    rows = []
    lines = []
    disk = 0
    for file, corpus in corpora.items():
        about = corpus.about
        rungs = 1 if file.pairs else len(spec.rungs)
        series = about["series_rows"]
        vectors = about["turns"] * (1 + len(spec.single_tokens)) + series["token_vectors"]
        scalars = (about["turns"] + series["token_projections"]) * len(spec.directions)
        disk += 4 * (about["tokens"] + rungs * len(spec.layers) * (vectors * shape["hidden"] + scalars))
        shards = -(-about["turns"] // about["shard_size"])
        counts = {key: about[key] for key in ("conversations", "turns", "tokens", "longest", "skipped")}
        unused = sorted(config.unused_fields[file.prefix])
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
    checks = dict(_checks(config, {file.prefix: corpora[file] for file in config.corpora}))
    totals = {
        "shards": sum(row["shards"] * row["rungs"] for row in rows) + sum(x["shards"] for x in checks.values()),
        "tokens": sum(row["tokens"] * row["rungs"] for row in rows) + sum(x["tokens"] for x in checks.values()),
        "gpu_bytes": gpu_memory(config.subject.rungs, shape),
        "cpu_bytes": worker_memory(config.subject.rungs, shape),
        "disk_bytes": disk + sum(x["disk_bytes"] for x in checks.values()),
    }
    summary = [
        f"Model: {spec.model} ({shape['family']}, {shape['layers']} layers of width {shape['hidden']})",
        f"Rungs: {', '.join(rung.name for rung in spec.rungs)}; layers: {', '.join(map(str, spec.layers))}",
        *lines,
        *_check_lines(config, checks),
        f"In all: {counted(totals['shards'], 'shard')} and {counted(totals['tokens'], 'token')}",
        *room_lines(totals),
    ]
    return {"model": shape, "files": rows, **checks, **totals, "summary": summary}


def _checks(config: CaptureConfig, corpora: Mapping[str, "Corpus"]) -> Iterator[tuple[str, dict[str, int]]]:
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
            "disk_bytes": 4 * (tokens + passes * turns * len(config.spec.layers) * config.shape.hidden),
        }

    if floor := config.floor_excerpt({prefix: corpus.about for prefix, corpus in corpora.items()}):
        yield "float32", counts([floor], 1)
    if rungs := placebo_rungs(config.subject):
        finals = [Excerpt({prefix: corpus.about}, final_only=True) for prefix, corpus in corpora.items()]
        yield "placebos", counts(finals, len(rungs) * config.spec.placebos)


def _check_lines(config: CaptureConfig, checks: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    if floor := checks.get("float32"):
        yield f"Float32 floor: {counted(floor['conversations'], 'conversation')}, {counted(floor['tokens'], 'token')}"
    if placebos := checks.get("placebos"):
        yield (
            f"Placebos: {config.spec.placebos} for {listed(rung.name for rung in placebo_rungs(config.subject))}; "
            f"{counted(placebos['shards'], 'shard')} and {counted(placebos['tokens'], 'token')}"
        )
    yield from without_placebos(config.subject)
