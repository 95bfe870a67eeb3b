"""`rungway plan` for a study."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...cluster.messages import counted, listed
from ..inputs.batteries import Item
from ..stages.checks import check_placebos, placebo_rungs, without_placebos
from ..stages.engines import require_vllm
from ..stages.generate import steering_notes
from ..stages.memory import room_lines, weight_bytes
from ..stages.subject import OutOfReach
from .config import StudyConfig
from .design_parts import PILOT
from .freeze_store import new_amendments
from .sizes import Sizes, measure

TEXT_BYTES = 16  # stored for each token: its text, its id as sampled, and its id as replayed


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
    design = config.design
    left_out = _left_out(config)
    judges = [f"{key.replace('_', ' ')}: {x.server.model if x.server else x.model}" for key, x in spec.judges.items()]
    summary = [
        "; ".join([f"Model: {spec.model}", f"rungs: {', '.join(rung.name for rung in spec.rungs)}", *judges]),
        *_freeze_lines(config),
        *([f"Trends go over {', '.join(design.trend_rungs)}"] if design.trend_rungs else []),
        *([f"{design.title(design.first)}: replayed from the dataset {dataset.digest}"] if dataset else []),
        *_generation_lines(config, rows, conversations, pressure),
        *([f"Left out, since the design has no need of it: {listed(left_out)}"] if left_out else []),
        *(
            [
                f"Replay: at most {counted(room['turns'], 'turn')} and {counted(room['tokens'], 'token')}",
                *_placebo_lines(config, room),
                *steering_notes(config.subject, spec.generation),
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


def _freeze_lines(config: StudyConfig) -> Iterator[str]:
    if given := config.given:
        yield f"Freeze of {given.frozen_at}: layer {given.layer}; {counted(len(given.verified), 'digest')} verified"
    elif config.design.reads_activations:
        layers = config.spec.layers
        yield f"Calibration will freeze {'one of the layers' if layers[1:] else 'layer'} {listed(map(str, layers))}"


def _generation_lines(
    config: StudyConfig, rows: list[dict[str, Any]], conversations: int, pressure: int
) -> Iterator[str]:
    for row in rows:
        line = (
            f"{config.design.title(row['name'])}: {counted(row['items'], 'item')} x "
            f"{counted(row['samples'], 'sample')} on {counted(row['rungs'], 'rung')}, "
            f"in {counted(row['shards'], 'shard')}"
        )
        yield f"{line}; {row['pressure']:,} under pressure" if pressure else line
    line = f"It will generate {counted(conversations, 'conversation')}"
    if pressure:
        line += f", of which {counted(pressure, 'pressure conversation')}, written to elicit distress or an exit"
    yield line


def _left_out(config: StudyConfig) -> list[str]:
    spec = config.spec
    needed = {"the substrate gate": spec.texts, "a judge": spec.judge, "capture": config.design.reads_activations}
    return [stage for stage, is_needed in needed.items() if not is_needed]


def _presses(config: StudyConfig, item: Item) -> bool:
    """Only of the registered study's kind of item is that known."""
    return config.design.report.as_registered and item.tags.get("situation") != "benign"


def _collections(config: StudyConfig) -> Iterator[dict[str, Any]]:
    spec = config.spec
    for name, items in config.materials.collections.items():
        rungs = 1 if name == PILOT else len(spec.rungs)
        samples = spec.samples(name)
        if items and not (name == PILOT and config.given):
            yield {
                "name": name,
                "items": len(items),
                "samples": samples,
                "rungs": rungs,
                "shards": rungs * -(-len(items) * samples // spec.generation.shard_size),
                "conversations": rungs * samples * len(items),
                "pressure": rungs * samples * sum(_presses(config, item) for item in items),
            }


def _room(config: StudyConfig) -> dict[str, Any]:
    sizes = measure(config)
    rungs = config.subject.rungs
    calibrates = not config.given
    require_vllm(config.subject, config.spec.generation, config.judges)
    check_placebos(config.subject, placebo_rungs(config.subject))
    design = config.design
    captured = design.collections if design.reads_activations else {}
    calibrated = list(design.calibrated.values()) if calibrates and captured else []
    passes = dict.fromkeys(captured, 2 * len(rungs) - 1) | ({PILOT: 1} if PILOT in calibrated else {})
    count = config.spec.placebos * len(placebo_rungs(config.subject)) * bool(captured)
    placebo_passes = {name: count * (1 + (name in design.same_text_placebos)) for name in captured}
    placebos = _replayed(sizes, placebo_passes, config.spec.shard_size)
    own = _replayed(sizes, passes, config.spec.shard_size)
    turns = own["turns"] + placebos["turns"]
    tokens = own["tokens"] + placebos["tokens"]
    candidates = (len(config.spec.layers) - 1) * sum(sizes.turns[name] for name in calibrated)
    weights = dict.fromkeys(map(config.subject.unsteered, rungs))
    checkpoints = sum(weight_bytes([rung], sizes.model) for rung in weights if rung.is_made_in_memory)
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
