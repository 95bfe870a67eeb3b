"""Holds one rung at a time, and turns tokenized shards into chunks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .checkpoints import UNHASHED, checked_folder
from .devices import release_memory, visible_devices
from .directions import project
from .engine import Engine, is_out_of_memory
from .float32 import Float32Engine, can_widen, from_host, stored_dtype
from .formats import quantization
from .heads import Head
from .loaded_models import alterations
from .models import load_model, read_config
from .outputs import ShardOutputs
from .packing import TokenSequence
from .placebos import WeightErrors
from .pooling import Captured, CaptureOptions
from .progress import progress
from .proof import PlainPass, proofs_of_its_like
from .rungs import Rung
from .shards import Tokenized
from .steering import steered
from .task import CaptureTask, Outputs, Placebo


@dataclass(frozen=True)
class _Held:
    rung: Rung
    placebo: Placebo | None
    engine: Engine
    facts: Mapping[str, Any]  # what rounding or a placebo did to the weights
    plain: PlainPass | None  # None for a placebo after its rung's first, which differs from that in signs alone
    proven: set[bool]  # whether compiled, which changes the engine's kernels
    head: Head | None  # None for a model that is cut after the deepest layer captured


class Capturer:
    def __init__(self) -> None:
        self._devices = visible_devices()
        self._held: _Held | None = None
        self._errors: dict[tuple[Rung, Rung, int], WeightErrors] = {}  # of the latest rung that had placebos
        self._reference_heads: dict[Rung, Head] = {}  # of the latest reference whose head no rung had

    def run(
        self, task: CaptureTask, shard: int, first_turn: int, get: Callable[[str], bytes]
    ) -> tuple[dict[str, bytes], dict[str, Any]]:
        """A shard's files, and facts about how they were made. `get` reads a file of the run."""
        assert task.steering or not task.rung.steering, "a steered rung's task needs its vector"
        assert not (task.steering and (task.float32 or task.placebo)), "neither a floor nor a placebo is steered"
        layout, given = task.layout, Tokenized.read(f"{task.inputs}/{shard}", get)
        series = {
            "token_projections": given.series["token_projections"] if task.directions else [],
            "token_vectors": given.series["token_vectors"] if task.pools else [],
        }
        chosen = range(len(given.replays)) if task.pools or task.sites or task.outputs else series["token_projections"]
        places = {group: {chosen.index(i) for i in members} for group, members in series.items()}
        directions = np.stack(list(task.directions.values()), -1) if task.directions else None
        options = CaptureOptions(
            layout.single_tokens, directions, places["token_projections"], places["token_vectors"], task.sites
        )
        options = replace(options, positions=given.positions(chosen))
        outputs = task.outputs and self._outputs(task, task.outputs, shard, given, get)
        if outputs:
            options = replace(options, sampled_tokens=outputs.sampled_tokens, on_final=outputs.on_final)
        capture = self._capture_float32 if task.float32 else self._capture
        captured, facts = capture(task, [given.replays[i] for i in chosen], options)

        files = outputs.files(captured, first_turn) if outputs else {}
        of_sites = {name: values for name, values in captured.by_span.items() if name.partition("/")[0] in task.sites}
        for name, values in (given.turn_labels | captured.by_span if task.pools else of_sites).items():
            files |= layout.chunks(name, first_turn, values)
        if task.pools:
            pooled = captured.by_span[layout.measured]
        else:
            pooled = layout.decode_pooled(first_turn, get(layout.pooled_key(first_turn)))
        if task.directions:
            projections = np.stack([project(pooled, direction) for direction in task.directions.values()], -1)
            files |= layout.chunks("projection", first_turn, projections, list(task.directions))
        for group in (group for group, members in series.items() if members):
            files |= _series_chunks(task, group, given, captured, first_turn)
        return files, facts

    def release(self) -> None:
        self._held = None
        self._errors = {}
        self._reference_heads = {}
        release_memory()

    def _outputs(
        self, task: CaptureTask, outputs: Outputs, shard: int, given: Tokenized, get: Callable[[str], bytes]
    ) -> ShardOutputs:
        head = self._hold(task).head
        assert head is not None
        reference = outputs.reference
        if task.rung == reference and not task.steering:
            reference_head = None
        elif (task.rung.source, task.rung.dtype) == (reference.source, reference.dtype):
            reference_head = head.twin()  # no quantizer touches a head
        else:
            reference_head = self._reference_head(outputs)
        key = f"{outputs.states}/{shard}.safetensors"
        return ShardOutputs(task.layout, shard, given.replays, key, head, reference_head, get)

    def _reference_head(self, outputs: Outputs) -> Head:
        reference = outputs.reference
        if reference not in self._reference_heads:
            folder = checked_folder(reference.source, outputs.weights)
            model, _ = load_model(folder, replace(reference, quantizer=None), self._devices, 0, head=True)
            self._reference_heads = {reference: Head(model)}
        return self._reference_heads[reference]

    def _capture(
        self, task: CaptureTask, replays: Sequence[TokenSequence], options: CaptureOptions
    ) -> tuple[Captured, dict[str, Any]]:
        held = self._hold(task)
        with steered(held.engine.decoder, task.steering):
            return held.engine.capture(replays, options), {**held.engine.setup, **held.facts}

    def _capture_float32(
        self, task: CaptureTask, replays: Sequence[TokenSequence], options: CaptureOptions
    ) -> tuple[Captured, dict[str, Any]]:
        """On the weights that are held, unless they lost bits of the checkpoint's as they were loaded."""
        rung = task.rung
        folder = checked_folder(rung.source, task.weights)
        config = read_config(folder)
        if not can_widen(config):  # its weights stay packed, whatever the dtype
            return self._capture(replace(task, rung=replace(rung, dtype="float32")), replays, options)
        as_stored = not quantization(config) and not rung.is_made_in_memory
        if not as_stored or rung.dtype in ("auto", stored_dtype(folder)):
            try:
                return self._capture_widened(task, replays, options)
            except (RuntimeError, MemoryError) as error:
                if not as_stored or not is_out_of_memory(error):
                    raise
        self.release()
        progress.info("capturing %s in float32", rung.name)
        engine = from_host(folder, rung, task.layout.layers, self._devices[0])
        return engine.capture(replays, options), engine.setup

    def _capture_widened(
        self, task: CaptureTask, replays: Sequence[TokenSequence], options: CaptureOptions
    ) -> tuple[Captured, dict[str, Any]]:
        engine = Float32Engine(self._hold(task).engine.decoder, task.layout.layers)
        return engine.capture(replays, options), engine.setup

    def _hold(self, task: CaptureTask) -> _Held:
        """The rung or its placebo, once its engine is seen to equal the model's own forward pass."""
        if not self._holds(task):
            progress.info("loading %s%s", "a placebo of " if task.placebo else "", task.rung.name)
            proven = self._held.proven if self._held and task.placebo and self._holds_its_like(task) else set()
            self._held = None
            release_memory()
            model, facts = self._load(task)
            if task.weights == UNHASHED:  # a call in a notebook may take less time than its proof
                proven = proofs_of_its_like(model, task.layout.layers)
            plain = None if task.compiled in proven else PlainPass(model)
            head = Head(model) if task.outputs else None
            is_altered = task.rung.source.loaded is not None and any(alterations(model))
            engine = Engine(model.get_decoder(), task.layout.layers, unbatched=is_altered)
            self._held = _Held(task.rung, task.placebo, engine, facts, plain, proven, head)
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
        if bool(held.head) != bool(task.outputs) and not task.float32:
            return False
        return held.plain is not None or task.compiled in held.proven

    def _holds_its_like(self, task: CaptureTask) -> bool:
        """The same weights at the same layers, or for a placebo any of that rung's."""
        held = self._held
        if held is None or not held.rung.shares_weights(task.rung):
            return False
        return (held.placebo is None, held.engine.layers) == (task.placebo is None, list(task.layout.layers))

    def _load(self, task: CaptureTask) -> tuple[Any, Mapping[str, Any]]:
        deepest = max(task.layout.layers)
        if task.placebo is None:
            self._errors = {}
            folder = checked_folder(task.rung.source, task.weights)
            return load_model(folder, task.rung, self._devices, None if task.outputs else deepest)
        reference = task.placebo.reference
        key = (task.rung, reference, deepest)
        if key not in self._errors:
            self._errors = {}
            self._errors[key] = WeightErrors(task.rung, task.weights, reference, self._devices, deepest)
        return self._errors[key].placebo(task.placebo)


def _series_chunks(
    task: CaptureTask, group: str, given: Tokenized, captured: Captured, first_turn: int
) -> dict[str, bytes]:
    by_replay, first_row, files = getattr(captured, group), given.first_rows[group], {}
    values = np.concatenate([by_replay[i] for i in sorted(by_replay)])
    if group == "token_vectors":
        files |= task.layout.chunks(f"{group}/vector", first_row, values)
    else:
        files |= task.layout.chunks(f"{group}/projection", first_row, values, list(task.directions))
    if group == "token_vectors" or 0 in task.directions:  # the labels go with the first direction
        labels = given.series_index(group)
        labels["turn_index"] += first_turn
        for name, column in labels.items():
            files |= task.layout.chunks(f"{group}/{name}", first_row, column)
    return files
