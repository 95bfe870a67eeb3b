"""Holds one rung at a time, and turns tokenized shards into chunks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import transformers

from .checkpoints import checked_folder
from .devices import device_name, release_memory, visible_devices
from .directions import project
from .engine import Engine
from .models import load_model
from .pooling import Captured, Wanted
from .proof import PlainPass
from .rungs import Rung
from .shards import Tokenized
from .task import Task


@dataclass(frozen=True)
class _Held:
    rung: Rung
    engine: Engine
    rounding: Mapping[str, int]
    plain: PlainPass
    proven: set[str] = field(default_factory=set)  # the engine's kernels, which compiling changes


class RungWorker:
    def __init__(self) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._devices = visible_devices()
        self._held: _Held | None = None

    def run(
        self, task: Task, shard: int, first_turn: int, get: Callable[[str], bytes]
    ) -> tuple[dict[str, bytes], dict[str, Any]]:
        """A shard's files, and facts about how they were made. `get` reads a file of the run."""
        engine, rounding = self._hold(task)
        layout, given = task.layout, Tokenized.read(f"{task.inputs}/{shard}", get)
        series = {
            "token_projections": given.series["token_projections"] if task.directions else [],
            "token_vectors": given.series["token_vectors"] if task.pools else [],
        }
        chosen = range(len(given.replays)) if task.pools else series["token_projections"]
        places = {group: {chosen.index(i) for i in members} for group, members in series.items()}
        directions = np.stack(list(task.directions.values()), -1) if task.directions else None
        captured = engine.capture([given.replays[i] for i in chosen], Wanted(layout.last, directions, **places))

        files = {}
        if task.pools:
            spans = np.array([span for replay in given.replays for span in replay.spans])
            arrays = {"pooled": captured.pooled, "span_start": spans[:, 0], "span_end": spans[:, 1]}
            arrays |= {"last": captured.last} if captured.last is not None else {}
            for name, values in (given.labels | arrays).items():
                files |= layout.chunks(name, first_turn, np.asarray(values))
        pooled = captured.pooled if task.pools else layout.decode_pooled(first_turn, get(layout.pooled_key(first_turn)))
        for index, direction in task.directions.items():
            files |= layout.chunks("projection", first_turn, project(pooled, direction), index)
        for group in (group for group, members in series.items() if members):
            files |= _series_chunks(task, group, given, captured, first_turn)
        return files, {**self._setup(engine), **rounding}

    def release(self) -> None:
        self._held = None
        release_memory()

    def _hold(self, task: Task) -> tuple[Engine, Mapping[str, int]]:
        """The rung's engine, once it is seen to equal the model's own forward pass, and what rounding did."""
        if self._held is None or self._held.rung != task.rung or self._held.engine.layers != list(task.layout.layers):
            self.release()
            folder = checked_folder(task.rung.source, task.weights)
            model, rounding = load_model(folder, task.rung, self._devices, max(task.layout.layers))
            plain = PlainPass(model)
            self._held = _Held(task.rung, Engine(model.get_decoder(), task.layout.layers), rounding, plain)
        held = self._held
        held.engine.set_compiled(task.compiled)
        if held.engine.kernels not in held.proven:
            held.plain.prove_capture(held.engine, f"the rung {task.rung.name}")
            held.proven.add(held.engine.kernels)
        return held.engine, held.rounding

    def _setup(self, engine: Engine) -> dict[str, Any]:
        return {
            "device": device_name(engine.device.type == "cuda"),
            "kernels": engine.kernels,
            "torch": str(torch.__version__),
            "transformers": transformers.__version__,
            "dtype": str(engine.decoder.dtype).removeprefix("torch."),
            "pack_tokens": engine.pack_tokens,
            "threads": torch.get_num_threads(),
        }


def _series_chunks(task: Task, group: str, given: Tokenized, captured: Captured, first_turn: int) -> dict[str, bytes]:
    by_replay, first_row, files = getattr(captured, group), given.first_rows[group], {}
    values = np.concatenate([by_replay[i] for i in sorted(by_replay)])
    if group == "token_vectors":
        files |= task.layout.chunks(f"{group}/vector", first_row, values)
    else:
        for column, index in enumerate(task.directions):
            files |= task.layout.chunks(f"{group}/projection", first_row, values[..., column], index)
    if group == "token_vectors" or 0 in task.directions:  # the labels go with the first direction
        labels = given.series_index(group)
        labels["turn_index"] += first_turn
        for name, column in labels.items():
            files |= task.layout.chunks(f"{group}/{name}", first_row, column)
    return files
