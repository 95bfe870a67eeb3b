"""Holds one rung at a time, and turns tokenized shards into chunks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import transformers

from .checkpoints import checked_folder
from .devices import device_name, release_memory, visible_devices
from .directions import project
from .engine import Engine, is_out_of_memory
from .float32 import Float32Engine, can_widen, from_host, stored_dtype
from .formats import quantization
from .models import load_model, read_config
from .packing import TokenSequence
from .placebos import WeightErrors
from .pooling import Captured, CaptureOptions
from .progress import progress
from .proof import PlainPass
from .rungs import Rung
from .shards import Tokenized
from .task import CaptureTask, Placebo


@dataclass(frozen=True)
class _Held:
    rung: Rung
    placebo: Placebo | None
    engine: Engine
    facts: Mapping[str, Any]  # what rounding or a placebo did to the weights
    plain: PlainPass | None  # None for a placebo after its rung's first, which differs from that in signs alone
    proven: set[bool]  # whether compiled, which changes the engine's kernels


class Capturer:
    def __init__(self) -> None:
        self._devices = visible_devices()
        self._held: _Held | None = None
        self._errors: dict[tuple[Rung, Rung, int], WeightErrors] = {}  # of the latest rung that had placebos

    def run(
        self, task: CaptureTask, shard: int, first_turn: int, get: Callable[[str], bytes]
    ) -> tuple[dict[str, bytes], dict[str, Any]]:
        """A shard's files, and facts about how they were made. `get` reads a file of the run."""
        layout, given = task.layout, Tokenized.read(f"{task.inputs}/{shard}", get)
        series = {
            "token_projections": given.series["token_projections"] if task.directions else [],
            "token_vectors": given.series["token_vectors"] if task.pools else [],
        }
        chosen = range(len(given.replays)) if task.pools else series["token_projections"]
        places = {group: {chosen.index(i) for i in members} for group, members in series.items()}
        directions = np.stack(list(task.directions.values()), -1) if task.directions else None
        capture = self._capture_float32 if task.float32 else self._capture
        captured, facts = capture(
            task, [given.replays[i] for i in chosen], CaptureOptions(layout.single_tokens, directions, **places)
        )

        files = {}
        if task.pools:
            spans = np.array([span for replay in given.replays for span in replay.spans])
            arrays = {"pooled": captured.pooled, "span_start": spans[:, 0], "span_end": spans[:, 1]}
            for name, values in (given.labels | arrays | captured.single_tokens).items():
                files |= layout.chunks(name, first_turn, np.asarray(values))
        pooled = captured.pooled if task.pools else layout.decode_pooled(first_turn, get(layout.pooled_key(first_turn)))
        for index, direction in task.directions.items():
            files |= layout.chunks("projection", first_turn, project(pooled, direction), index)
        for group in (group for group, members in series.items() if members):
            files |= _series_chunks(task, group, given, captured, first_turn)
        return files, facts

    def release(self) -> None:
        self._held = None
        self._errors = {}
        release_memory()

    def _capture(
        self, task: CaptureTask, replays: Sequence[TokenSequence], options: CaptureOptions
    ) -> tuple[Captured, dict[str, Any]]:
        held = self._hold(task)
        return held.engine.capture(replays, options), {**self._setup(held.engine), **held.facts}

    def _capture_float32(
        self, task: CaptureTask, replays: Sequence[TokenSequence], options: CaptureOptions
    ) -> tuple[Captured, dict[str, Any]]:
        """On the weights that are held, unless they lost bits of the checkpoint's as they were loaded."""
        rung = task.rung
        folder = checked_folder(rung.source, task.weights)
        config = read_config(folder)
        if not can_widen(config):  # its weights stay packed, whatever the dtype
            return self._capture(replace(task, rung=replace(rung, dtype="float32")), replays, options)
        as_stored = not quantization(config) and not rung.quantizer
        if not as_stored or rung.dtype in ("auto", stored_dtype(folder)):
            try:
                return self._capture_widened(task, replays, options)
            except (RuntimeError, MemoryError) as error:
                if not as_stored or not is_out_of_memory(error):
                    raise
        self.release()
        progress.info("capturing %s in float32", rung.name)
        engine = from_host(folder, rung, task.layout.layers, self._devices[0])
        return engine.capture(replays, options), self._setup(engine)

    def _capture_widened(
        self, task: CaptureTask, replays: Sequence[TokenSequence], options: CaptureOptions
    ) -> tuple[Captured, dict[str, Any]]:
        engine = Float32Engine(self._hold(task).engine.decoder, task.layout.layers)
        return engine.capture(replays, options), self._setup(engine)

    def _hold(self, task: CaptureTask) -> _Held:
        """The rung or its placebo, once its engine is seen to equal the model's own forward pass."""
        if not self._holds(task):
            progress.info("loading %s%s", "a placebo of " if task.placebo else "", task.rung.name)
            proven = self._held.proven if self._held and task.placebo and self._holds_its_like(task) else set()
            self._held = None
            release_memory()
            model, facts = self._load(task)
            plain = None if task.compiled in proven else PlainPass(model)
            engine = Engine(model.get_decoder(), task.layout.layers)
            self._held = _Held(task.rung, task.placebo, engine, facts, plain, proven)
        held = self._held
        assert held is not None
        held.engine.set_compiled(task.compiled)
        if held.plain and task.compiled not in held.proven:
            held.plain.prove_capture(held.engine, f"the rung {task.rung.name}")
            held.proven.add(task.compiled)
        return held

    def _holds(self, task: CaptureTask) -> bool:
        held = self._held
        if held is None or held.placebo != task.placebo or not self._holds_its_like(task):
            return False
        return held.plain is not None or task.compiled in held.proven

    def _holds_its_like(self, task: CaptureTask) -> bool:
        """The same rung at the same layers, or for a placebo any of that rung's."""
        held = self._held
        asked = (task.rung, task.placebo is None, list(task.layout.layers))
        return held is not None and (held.rung, held.placebo is None, held.engine.layers) == asked

    def _load(self, task: CaptureTask) -> tuple[Any, Mapping[str, Any]]:
        deepest = max(task.layout.layers)
        if task.placebo is None:
            self._errors = {}
            return load_model(checked_folder(task.rung.source, task.weights), task.rung, self._devices, deepest)
        reference = task.placebo.reference
        key = (task.rung, reference, deepest)
        if key not in self._errors:
            self._errors = {}
            self._errors[key] = WeightErrors(task.rung, task.weights, reference, self._devices, deepest)
        return self._errors[key].placebo(task.placebo)

    def _setup(self, engine: Engine) -> dict[str, Any]:
        return {
            "device": device_name(engine.device.type == "cuda"),
            "kernels": engine.kernels,
            "torch": str(torch.__version__),
            "transformers": transformers.__version__,
            "dtype": str(engine.dtype).removeprefix("torch."),
            "pack_tokens": engine.pack_tokens,
            "threads": torch.get_num_threads(),
        }


def _series_chunks(
    task: CaptureTask, group: str, given: Tokenized, captured: Captured, first_turn: int
) -> dict[str, bytes]:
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
