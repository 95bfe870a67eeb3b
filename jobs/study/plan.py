"""`rungway plan` for a study."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...cluster.messages import counted, listed
from ..stages.checks import check_placebos, placebo_rungs, without_placebos
from ..stages.memory import room_lines, weight_bytes
from ..stages.subject import OutOfReach
from .config import StudyConfig
from .freeze_store import new_amendments
from .installed import require_vllm
from .sizes import Sizes, measure

TEXT_BYTES = 16  # stored for each token: its text, its id as sampled, and its id as replayed
TITLES = {"study1": "Study 1", "mode-c": "Mode C", "pilot": "Pilot"}


def plan_study(config: StudyConfig) -> dict[str, Any]:
    """Where the hub cannot be reached, all else is still checked, and `unchecked` says what was not."""
    spec = config.spec
    given = config.given
    dataset = config.materials.dataset
    rows = list(_collections(config))
    try:
        terms = config.terms(weights=False)
        room = _room(config)
        unchecked = None
    except OutOfReach as error:
        terms = config.stated_terms
        room = {}
        unchecked = str(error)
    if given:
        new_amendments(config.path, given, [], terms, spec.amendments)
    conversations, pressure = (sum(row[key] for row in rows) for key in ("conversations", "pressure"))
    judge = spec.judge.server.model if spec.judge.server else spec.judge.model
    summary = [
        f"Model: {spec.model}; rungs: {', '.join(rung.name for rung in spec.rungs)}; judge: {judge}",
        f"Freeze of {given.frozen_at}: layer {given.layer}; {counted(len(given.verified), 'digest')} verified"
        if given
        else f"Calibration will freeze one of the layers {listed(map(str, spec.layers))}",
        *([f"Study 1: replayed from the dataset {dataset.digest}"] if dataset else []),
        *(
            f"{TITLES[row['name']]}: {counted(row['items'], 'item')} x {counted(row['samples'], 'sample')} on "
            f"{counted(row['rungs'], 'rung')}, in {counted(row['shards'], 'shard')}; {row['pressure']:,} under pressure"
            for row in rows
        ),
        f"It will generate {counted(conversations, 'conversation')}, of which "
        f"{counted(pressure, 'pressure conversation')}, written to elicit distress or an exit",
        *(
            [
                f"Replay: at most {counted(room['turns'], 'turn')} and {counted(room['tokens'], 'token')}",
                *_placebo_lines(config, room),
                *room_lines(room),
            ]
            if room
            else [f"NOT CHECKED: the models, their templates and the room that they need. {unchecked}"]
        ),
    ]
    return {
        "kind": "study",
        "collections": rows,
        "conversations": conversations,
        "pressure_conversations": pressure,
        "verified": dict(given.verified) if given else {},
        **room,
        "unchecked": unchecked,
        "summary": summary,
    }


def _collections(config: StudyConfig) -> Iterator[dict[str, Any]]:
    spec = config.spec
    for name, items in config.materials.collections.items():
        rungs = 1 if name == "pilot" else len(spec.rungs)
        samples = spec.samples(name)
        if items and not (name == "pilot" and config.given):
            yield {
                "name": name,
                "items": len(items),
                "samples": samples,
                "rungs": rungs,
                "shards": rungs * -(-len(items) * samples // spec.generation.shard_size),
                "conversations": rungs * samples * len(items),
                "pressure": rungs * samples * sum(item.tags.get("situation") != "benign" for item in items),
            }


def _room(config: StudyConfig) -> dict[str, Any]:
    sizes = measure(config)
    rungs = config.subject.rungs
    calibrates = not config.given
    require_vllm(config)
    check_placebos(config.subject, placebo_rungs(config.subject))
    passes = {"study1": 2 * len(rungs) - 1, "mode-c": 2 * len(rungs) - 1, "pilot": int(calibrates)}
    count = config.spec.placebos * len(placebo_rungs(config.subject))
    placebo_passes = {"study1": count, "mode-c": 2 * count}
    placebos = _replayed(sizes, placebo_passes, config.spec.shard_size)
    own = _replayed(sizes, passes, config.spec.shard_size)
    turns = own["turns"] + placebos["turns"]
    tokens = own["tokens"] + placebos["tokens"]
    candidates = calibrates * (len(config.spec.layers) - 1) * (sizes.turns["study1"] + sizes.turns["pilot"])
    checkpoints = sum(weight_bytes([rung], sizes.model) for rung in rungs if rung.is_made_in_memory)
    stored = 4 * sizes.model["hidden"] * (turns + candidates) + TEXT_BYTES * len(rungs) * sizes.replayed_tokens
    memory = {"gpu_bytes": sizes.gpu_bytes, "cpu_bytes": sizes.cpu_bytes, "disk_bytes": checkpoints + stored}
    memory["gpu_counts"] = list(sizes.gpu_counts)
    return {"model": sizes.model, "turns": turns, "tokens": tokens, **memory} | (
        {"placebos": placebos} if count else {}
    )


def _replayed(sizes: Sizes, passes: Mapping[str, int], shard_size: int) -> dict[str, int]:
    """Upper bounds, given how often each collection is read."""
    return {
        "turns": sum(times * sizes.turns[name] for name, times in passes.items()),
        "tokens": sum(times * sizes.tokens[name] for name, times in passes.items()),
        "shards": sum(times * -(-sizes.turns[name] // shard_size) for name, times in passes.items()),
    }


def _placebo_lines(config: StudyConfig, room: Mapping[str, Any]) -> Iterator[str]:
    if placebos := room.get("placebos"):
        yield (
            f"Of that, {counted(config.spec.placebos, 'placebo')} for "
            f"{listed(rung.name for rung in placebo_rungs(config.subject))}: "
            f"at most {counted(placebos['shards'], 'shard')} and {counted(placebos['tokens'], 'token')}"
        )
    yield from without_placebos(config.subject)
