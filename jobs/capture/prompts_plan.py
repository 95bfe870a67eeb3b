"""How much a capture's prompts will ask of its models. The replies are not written yet, so each figure is a bound."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...capture.labels import label_names
from ...cluster.messages import counted
from ..inputs.transcripts.unread import printable
from ..stages.engines import EngineRoom, require_vllm
from ..stages.generate import steering_notes
from ..stages.memory import weight_bytes
from .config import CaptureConfig
from .replies import measure_prompts

SAMPLE_BYTES = 16  # for each token, as text and as ids


@dataclass(frozen=True)
class PromptsPlan:
    rows: list[dict[str, Any]]
    lines: list[str]
    room: EngineRoom
    disk_bytes: int

    def added_to(self, totals: Mapping[str, int]) -> dict[str, int]:
        return {
            **{key: totals[key] + sum(row[key] * row["rungs"] for row in self.rows) for key in ("shards", "tokens")},
            "gpu_bytes": max(totals["gpu_bytes"], self.room.gpu_bytes),
            "cpu_bytes": max(totals["cpu_bytes"], self.room.cpu_bytes),
            "disk_bytes": totals["disk_bytes"] + self.disk_bytes,
        }


def plan_prompts(config: CaptureConfig) -> PromptsPlan:
    spec = config.spec
    subject = config.subject
    generation = spec.generation
    require_vllm(subject, generation, [config.prompts.judge])
    room, bounds = measure_prompts(config)
    rungs = len(subject.rungs)
    vectors = len(config.layers) * (1 + len(spec.block_sites)) * (1 + len(spec.choice.single_tokens))
    whole = {"dtype": config.shape.dtype, "parameters": config.shape.all_parameters}
    exported = {subject.unsteered(rung) for rung in subject.rungs if rung.is_made_in_memory}
    disk = sum(weight_bytes([rung], whole) for rung in exported)
    rows = []
    lines = []
    for name, own in config.prompts.sets.items():
        samples = len(own.prompts) * generation.samples
        turns, tokens = (generation.samples * sum(column) for column in zip(*bounds[name], strict=True))
        turns = 2 * turns + samples if spec.spans == "all" else turns
        shards = -(-samples // generation.shard_size) * (1 + bool(own.rubrics)) + -(-turns // spec.shard_size)
        disk += rungs * (4 * turns * vectors * config.shape.hidden + SAMPLE_BYTES * tokens)
        items = len({prompt.item for prompt in own.prompts})
        counts = {"items": items, "prompts": len(own.prompts), "samples": samples, "turns": turns, "tokens": tokens}
        rows.append({"name": name, **counts, "shards": shards, "rungs": rungs, "measures": own.measures})
        lines.append(
            f"Prompts {name}: {counted(len(own.prompts), 'prompt')} of {counted(items, 'item')}, "
            f"{counted(samples, 'sample')} and at most {counted(tokens, 'token')} on each of {counted(rungs, 'rung')}"
        )
        lines.append(f"  Measures of the replies: {', '.join(map(printable, own.measures))}")
        if preferences := sum(prompt.swapped for prompt in own.prompts):
            lines.append(f"  Asked both ways round: {counted(preferences, 'preference')}")
        labels = {field: None for prompt in own.prompts for field in own.labels(prompt)}
        if unused := sorted(own.unused_fields - labels.keys()):
            lines.append(f"  Fields that the model does not see: {', '.join(map(printable, unused))}")
        if labels:
            lines.append(f"  Kept as labels: {', '.join(label_names(labels).values())}")
    lines += [f"Judge: {config.prompts.judge.name}"] if spec.judge else []
    lines.append(f"Every rung writes its own replies, and is captured on those of {subject.rungs[0].name}")
    return PromptsPlan(rows, [*lines, *steering_notes(subject, generation)], room, disk)
