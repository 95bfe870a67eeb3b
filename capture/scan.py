"""A scan: the reference with one part at a time taken from a rung. What comes before that part is computed once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from torch import Tensor

from ..stats.shift import relative_shift
from .blocks import block_names
from .checkpoints import checked_folder
from .devices import visible_devices, wait_for, without_tf32
from .engine import Engine
from .heads import Head
from .layers import decoder_layers
from .models import load_model
from .packing import Pack
from .placebos import SAME_NORMS, check_norms
from .pooling import CaptureOptions
from .progress import progress
from .proof import PlainPass
from .rungs import Rung, Scope
from .scoring import ScoredTokens, ScoreSheet, score
from .shards import Tokenized
from .store import ScanLayout
from .task import SCAN_PACK_TOKENS, ScanTask
from .token_choices import TURN_OUTPUTS


class Scanner:
    """Holds both models whole, in float32. In half precision, the later layers' rounding would count as a part's."""

    def __init__(self, task: ScanTask) -> None:
        self._task = task
        progress.info("loading %s and %s for a scan", task.reference.name, task.rung.name)
        reference = self._loaded(task.reference, task.reference_weights)
        self._head = Head(reference)
        self._reference_head = self._head.twin()
        self._engine = self._proven(reference, task.reference)
        self._engine.pack_tokens = min(self._engine.pack_tokens, SCAN_PACK_TOKENS)
        self._layers = decoder_layers(self._engine.decoder)
        self._rung_layers = decoder_layers(self._proven(self._loaded(task.rung, task.weights), task.rung).decoder)
        if any(scope.modules for scope in task.parts.values()):
            check_norms(self._layers.named_parameters(), dict(self._rung_layers.named_parameters()), SAME_NORMS)

    def run(
        self, task: ScanTask, shard: int, first_turn: int, get: Callable[[str], bytes]
    ) -> tuple[dict[str, bytes], dict[str, Any]]:
        """A shard's files, and facts about how they were made."""
        given = Tokenized.read(f"{task.inputs}/{shard}", get)
        with without_tf32():
            arrays = self._engine.in_packs(given.replays, partial(self._scan, task.layout, given))
        files = {}
        for name, values in (given.turn_labels | arrays).items():
            files |= task.layout.chunks(name, first_turn, values)
        return files, self._engine.setup

    def _loaded(self, rung: Rung, digest: str) -> Any:
        return load_model(checked_folder(rung.source, digest), replace(rung, dtype="float32"), visible_devices())[0]

    def _proven(self, model: Any, rung: Rung) -> Engine:
        plain = PlainPass(model)
        engine = Engine(model.get_decoder(), self._task.layout.layers)
        plain.prove_capture(engine, f"the rung {rung.name}")
        return engine

    def _scan(self, layout: ScanLayout, given: Tokenized, packs: Iterator[Pack]) -> dict[str, np.ndarray]:
        replays = given.replays
        tokens = ScoredTokens(replays)
        first_span = np.cumsum([0, *(len(replay.spans) for replay in replays)])
        shifts = np.empty((first_span[-1], len(self._task.parts)))
        sheets = [ScoreSheet(len(tokens)) for _ in range(1 + len(self._task.parts))]
        for pack in packs:
            pooled, states = self._passes(layout, pack, given)
            turns = np.concatenate([np.arange(first_span[i], first_span[i + 1]) for i in pack.members])
            shifts[turns] = relative_shift(pooled[0], np.stack(pooled[1:])).T
            rows = tokens.rows_of(pack.members)
            for block, found in score(tokens.token_id[rows], self._head, states, self._reference_head, states[0]):
                for sheet, scores in zip(sheets, found, strict=True):
                    sheet.add(rows[block], scores)
        wait_for(self._engine.device)
        reference, *parts = (sheet.values() for sheet in sheets)
        means = {name: np.stack([tokens.turn_means(part[name]) for part in parts], 1) for name in TURN_OUTPUTS}
        return means | {"shift": shifts, "reference_nll": tokens.turn_means(reference["nll"])}

    def _passes(self, layout: ScanLayout, pack: Pack, given: Tokenized) -> tuple[list[np.ndarray], list[Tensor]]:
        """The pack's pooled vectors and final states: the reference's, and then with each part."""
        members = [given.replays[i] for i in pack.members]
        alone = replace(pack, members=list(range(len(members))))
        states: list[Tensor] = []
        options = CaptureOptions(
            layout.single_tokens,
            on_final=lambda _members, final: states.append(final),
            positions=given.positions(pack.members),
        )
        with self._recording() as outputs:
            pooled = [self._engine.capture_packs(members, options, [alone]).by_span[layout.measured][:, 0]]
        for scope in self._task.parts.values():
            with self._taking_from_the_rung(scope), self._replaying(outputs[: scope.first_layer]):
                pooled.append(self._engine.capture_packs(members, options, [alone]).by_span[layout.measured][:, 0])
        return pooled, states

    @contextmanager
    def _recording(self) -> Iterator[list[Any]]:
        """Each layer's output. In a family that is not packed, a layer may pass on more than that, so none is kept."""
        outputs: list[Any] = []
        needed = max(scope.first_layer for scope in self._task.parts.values()) if self._engine.packed else 0
        with ExitStack() as stack:
            for layer in list(self._layers)[:needed]:
                stack.enter_context(layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output)))
            yield outputs

    @contextmanager
    def _replaying(self, outputs: Sequence[Any]) -> Iterator[None]:
        with ExitStack() as stack:
            for layer, output in zip(self._layers, outputs, strict=False):
                stack.enter_context(mock.patch.object(layer, "forward", partial(_recorded, output)))
            yield

    @contextmanager
    def _taking_from_the_rung(self, scope: Scope) -> Iterator[None]:
        with ExitStack() as stack:
            for number in scope.layers or range(len(self._layers)):
                own = self._layers[number]
                theirs = self._rung_layers[number]
                if scope.modules is None:
                    stack.enter_context(mock.patch.dict(self._layers._modules, {str(number): theirs}))
                for kind in scope.modules or ():
                    blocks = {name: theirs.get_submodule(name) for name in block_names(own, kind)}
                    stack.enter_context(mock.patch.dict(own._modules, blocks))
            yield


def _recorded(output: Any, *_args: Any, **_kwargs: Any) -> Any:
    return output
