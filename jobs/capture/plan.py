"""How much work, memory and disk a capture sweep needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...capture.checkpoints import stated_config
from ...capture.excerpts import Excerpt
from ...capture.rungs import Rung
from ...capture.store import SAMPLED_TOKENS
from ...capture.task import SCAN_PACK_TOKENS
from ...capture.token_choices import SPANS, TokenChoice
from ...capture.transcripts import Transcripts
from ...cluster.messages import counted, listed
from ...cluster.placement import Needs
from ...cluster.units import Unit
from ..inputs.transcripts.unread import printable
from ..stages.capture import CaptureRequest
from ..stages.checks import check_placebos, without_placebos
from ..stages.engines import EngineRoom
from ..stages.memory import CPU_WORKERS_PER_NODE, gpu_memory, room_lines, worker_memory
from ..stages.tokenize import tokenized
from .config import CaptureConfig
from .corpus_notes import prompt_notes
from .directions import check_given_directions
from .probe_targets import check_probes
from .prompts_plan import plan_prompts

if TYPE_CHECKING:
    from ...capture.corpus import Corpus


# Tokens times parameters: about 15 seconds on two cores, which is what Ray and an actor take to start.
SHORT_WORK = 1e12
SHORT_SHARDS = 200
LOAD_TOKENS = 100  # loading a rung takes about as long as reading so many
TOKEN_BYTES = 32  # of a token's outputs and labels


def capture_needs(
    config: CaptureConfig, shape: Mapping[str, Any], requests: Sequence[CaptureRequest], scans: Sequence[Unit]
) -> Needs:
    work = 0.0
    for request in requests:
        parameters = shape["all_parameters" if request.outputs else "parameters"]
        work += (request.tokens.about["tokens"] + LOAD_TOKENS) * parameters
    if config.scan:
        tokens = sum(unit.about["tokens"] for unit in scans)
        work += tokens * config.scan.passes(shape["layers"]) * shape["all_parameters"]
    shards = sum(-(-unit.size // unit.shard_size) for unit in (*(request.tokens for request in requests), *scans))
    held = _held(config, shape)
    short = work < SHORT_WORK and shards < SHORT_SHARDS
    return Needs(gpu_memory(*held), worker_memory(*held), CPU_WORKERS_PER_NODE, shards=shards, short=short)


def generation_needs(config: CaptureConfig, shape: Mapping[str, Any], room: EngineRoom) -> Needs:
    """The same workers generate, judge and capture."""
    held = _held(config, shape)
    gpu = max(gpu_memory(*held), room.gpu_bytes)
    return Needs(gpu, max(worker_memory(*held), room.cpu_bytes), CPU_WORKERS_PER_NODE, room.gpu_counts)


def _held(config: CaptureConfig, shape: Mapping[str, Any]) -> tuple[list[Rung], Mapping[str, Any]]:
    """The rungs that a worker loads, and the shape with all that it holds counted among its parameters."""
    rungs = [*config.subject.rungs]
    if not config.spec.outputs and not config.scan:
        return rungs, shape
    # The reference's embeddings and head, and two blocks of float32 logits.
    parameters = shape["all_parameters"] + shape["vocabulary"] * (2 * shape["hidden"] + 4096)
    if config.scan:
        rungs.append(config.scan.rung)
        parameters += shape["all_parameters"] + 2 * shape["layers"] * SCAN_PACK_TOKENS * shape["hidden"]
    return rungs, {**shape, "parameters": parameters}


def rough_needs(config: CaptureConfig) -> Needs:
    """From the sizes of files, before transformers is imported. The job is `short` unless it is plainly not."""
    spec = config.spec
    tokens = sum(entry.file.stat().st_size for entry in spec.transcripts) / 8
    width = stated_config(Path(config.subject.source.folder)).get("hidden_size")
    depth = config.subject.layer_count if spec.outputs else max(config.layers) + 1
    parameters = 10 * width**2 * depth if isinstance(width, int) else 0
    if spec.prompts:
        return Needs(gpu_memory=1, most_per_node=CPU_WORKERS_PER_NODE)
    work = len(spec.rungs) * tokens * parameters
    shards = len(spec.rungs) * len(spec.transcripts) + len(config.pairs)  # or more
    held = config.subject.rungs, {"parameters": parameters, "dtype": "bfloat16"}
    return Needs(1, worker_memory(*held), CPU_WORKERS_PER_NODE, shards=shards, short=work < SHORT_WORK)


def plan_capture(config: CaptureConfig) -> dict[str, Any]:
    check_given_directions(config)
    files = [*config.corpora, *config.pairs.values()]
    corpora = {file: tokenized(config.subject, file, config.shape, outputs=config.spec.outputs) for file in files}
    for corpus in config.corpora:
        config.check_unanswered(corpus, corpora[corpus].about)
    if config.spec.probes:
        check_probes(config, {corpus.name: corpora[corpus].labels for corpus in config.corpora})
    check_placebos(config.subject, config.placebo_rungs)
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
        sites = 1 if file.pairs else 1 + len(spec.block_sites)
        vectors = about["turns"] * sites * (1 + len(file.choice.single_tokens)) + series["token_vectors"]
        scalars = (about["turns"] + series["token_projections"]) * len(spec.directions)
        disk += 4 * (about["tokens"] + rungs * len(config.layers) * (vectors * shape["hidden"] + scalars))
        if spec.outputs and not file.pairs:
            states = corpus.span_tokens + min(corpus.span_tokens, SAMPLED_TOKENS) * len(config.layers)
            width = 4 if config.subject.reference_dtype() == "float32" else 2
            disk += states * shape["hidden"] * width + rungs * corpus.span_tokens * TOKEN_BYTES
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
                "labels": about.get("fields", []),
            }
        )
        lines.append(
            f"{'Contrast pairs' if file.pairs else 'Corpus'} {file.name}: "
            f"{counted(about['conversations'], 'conversation')}, "
            f"{counted(about['turns'], 'turn')}, {counted(about['tokens'], 'token')} (longest {about['longest']:,}), "
            f"{counted(shards, 'shard')} on {counted(rungs, 'rung')}"
        )
        if about["skipped"]:
            lines.append(f"  Left out, with no {SPANS[spec.spans]}: {listed(about['skipped'])}")
        if unused:
            lines.append(f"  Fields that the model does not see: {', '.join(map(printable, unused))}")
        if labels := about.get("fields"):
            lines.append(f"  Kept as labels: {', '.join(labels)}")
        lines += [f"  {note}" for note in prompt_notes(file.name, about)]
    checks: dict[str, Any] = dict(_checks(config, {file.prefix: corpora[file] for file in config.corpora}))
    totals = {
        "shards": sum(row["shards"] * row["rungs"] for row in rows) + sum(x["shards"] for x in checks.values()),
        "tokens": sum(row["tokens"] * row["rungs"] for row in rows) + sum(x["tokens"] for x in checks.values()),
        "gpu_bytes": gpu_memory(*_held(config, shape)),
        "cpu_bytes": worker_memory(*_held(config, shape)),
        "disk_bytes": disk + sum(x["disk_bytes"] for x in checks.values()),
    }
    prompts = plan_prompts(config) if spec.prompts else None
    if prompts:
        lines += prompts.lines
        totals = prompts.added_to(totals)
    layers = "all" if spec.layers == "all" else ", ".join(map(str, config.layers))
    summary = [
        f"Model: {spec.model} ({shape['family']}, {shape['layers']} layers of width {shape['hidden']})",
        f"Rungs: {', '.join(rung.name for rung in spec.rungs)}; layers: {layers}",
        *(f"  {rung.name}: {rung.steering}" for rung in config.subject.rungs if rung.steering),
        *([_tokens_line(spec.choice)] if spec.choice != TokenChoice() else []),
        *([f"Probes: {', '.join(spec.probes)}"] if spec.probes else []),
        *([f"Sites: {', '.join(['residual', *spec.block_sites])}"] if spec.block_sites else []),
        *(["Outputs: every rung runs whole, and is compared with the reference"] if spec.outputs else []),
        *lines,
        *_check_lines(config, checks),
        f"In all: {counted(totals['shards'], 'shard')} and {counted(totals['tokens'], 'token')}",
        *room_lines(totals),
    ]
    checks |= {"prompts": prompts.rows} if prompts else {}
    return {"model": shape, "files": rows, **checks, **totals, "summary": summary}


def _tokens_line(choice: TokenChoice) -> str:
    return f"Spans: {choice.spans}; pooling: {', '.join(['mean', *choice.single_tokens])}; measured: {choice.measured}"


def _checks(config: CaptureConfig, corpora: Mapping[str, "Corpus"]) -> Iterator[tuple[str, dict[str, int]]]:
    """The work of the floor, the placebos and the scan, where there are any."""

    if not corpora:
        return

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
            "disk_bytes": 4 * (tokens + passes * turns * len(config.layers) * config.shape.hidden),
        }

    if floor := config.floor_excerpt({prefix: corpus.about for prefix, corpus in corpora.items()}):
        yield "float32", counts([floor], 1)
    if rungs := config.placebo_rungs:
        finals = [Excerpt({prefix: corpus.about}, final_only=True) for prefix, corpus in corpora.items()]
        yield "placebos", counts(finals, len(rungs) * config.spec.placebos)
    if scan := config.scan:
        abouts = [corpus.about for corpus in corpora.values()]
        yield (
            "scan",
            {
                "parts": len(scan.parts),
                "shards": sum(-(-about["turns"] // about["shard_size"]) for about in abouts),
                "tokens": round(scan.passes(config.shape.layers) * sum(about["tokens"] for about in abouts)),
                "disk_bytes": 16 * len(scan.parts) * sum(about["turns"] for about in abouts),
            },
        )


def _check_lines(config: CaptureConfig, checks: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    if floor := checks.get("float32"):
        yield f"Float32 floor: {counted(floor['conversations'], 'conversation')}, {counted(floor['tokens'], 'token')}"
    if placebos := checks.get("placebos"):
        yield (
            f"Placebos: {config.spec.placebos} for {listed(rung.name for rung in config.placebo_rungs)}; "
            f"{counted(placebos['shards'], 'shard')} and {counted(placebos['tokens'], 'token')}"
        )
    if config.scan and (scan := checks.get("scan")):
        yield (
            f"Scan of {config.scan.rung.name} by {config.scan.by}: {counted(scan['parts'], 'part')}; "
            f"{counted(scan['shards'], 'shard')}, and as much work as {counted(scan['tokens'], 'token')}"
        )
    yield from without_placebos(config.subject)
