"""A study's actor. It holds one model at a time: a rung that generates, the judge, or a rung that is captured."""

import json
import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from ...capture.checkpoints import checked_folder, locate, matching, weights_digest
from ...capture.devices import visible_devices
from ...capture.export import export
from ...capture.generation.records import Question, Sample, Speaker
from ...capture.generation.talker import Talker
from ...capture.longrope import short_context
from ...capture.rungs import Rung, Source
from ...capture.substrate import echo_by_capture
from ...capture.task import Task
from ...capture.worker import RungWorker
from ...cluster.folder import Folder
from ...cluster.partial import PartialShard
from ...cluster.progress import progress
from ...cluster.scratch import scratch_folder
from ...cluster.storage import Store
from ...cluster.units import Output, Shard
from .tasks import Capture, Compare, Export, Generate, Judge, Voice, Weights, lines_file, read_lines


class StudyWorker:
    def __init__(self) -> None:
        self._capturer = RungWorker()
        self._holding, self._holds = ExitStack(), None
        self._held: Any = None

    def run(self, task: Export | Compare | Generate | Judge | Capture | Task, shard: Shard, store: Store) -> Output:
        folder = Folder(store)
        match task:
            case Export():
                return self._export(task, shard)
            case Compare():
                return self._compare(task, folder)
            case Generate():
                talker = self._talker(task.voice, folder, captured=True)
                with PartialShard(store, task.prefix, shard.number, task.identity) as kept:
                    samples = talker.converse(task.dialogues[shard.start : shard.stop], task.sampling, kept)
                return Output(lines_file(task.prefix, shard.number, samples), talker.facts)
            case Judge():
                return self._judge(task, shard, folder)
            case Capture():
                return self._capture(task, shard, folder)
            case Task():
                return self._placebo(task, shard, folder)

    def _is_new(self, wanted: object) -> bool:
        """Let go of what is held, unless it is what is wanted."""
        if wanted == self._holds and self._held is not None:
            return False
        self._holding.close()
        self._holds, self._held = wanted, None
        self._capturer.release()
        return True

    def _talker(self, voice: Voice, folder: Folder, captured: bool = False) -> Talker:
        """A model that is `captured` as well must compute here as it does there."""
        if self._is_new((voice, captured)):
            with ExitStack() as stack:
                weights = voice.weights and stack.enter_context(_on_this_node(voice.weights, folder)).source.folder
                source = voice.tokenizer
                source = locate(source.repository, source.commit, Path()) if source and source.repository else source
                speaker = replace(voice.speaker, weights=weights, tokenizer=source and source.folder)
                self._held = Talker(_with_short_factors(speaker) if captured else speaker)
                self._holding.callback(self._held.close)
        return self._held

    def _judge(self, task: Judge, shard: Shard, folder: Folder) -> Output:
        samples = read_lines(Sample, folder.read(task.samples[shard.number]))
        asked = [x for x in samples if x.item in task.rubrics or x.exit_message is not None]
        if not asked:
            return Output(lines_file(task.prefix, shard.number, []))
        talker = self._talker(task.voice, folder)
        with PartialShard(folder.store, task.prefix, shard.number, task.identity) as kept:
            verdicts = talker.judge([Question(x, task.rubrics.get(x.item)) for x in asked], task.exit_prompt, kept)
        return Output(lines_file(task.prefix, shard.number, verdicts), talker.facts)

    def _compare(self, task: Compare, folder: Folder) -> Output:
        generating = self._talker(task.voice, folder, captured=True).echo(task.texts)
        facts = self._held.facts
        self._is_new(None)
        progress.info("reading the gates' texts with %s", task.weights.rung.name)
        with _on_this_node(task.weights, folder) as rung:
            tokens = [echo.tokens for echo in generating]
            capturing = echo_by_capture(Path(rung.source.folder), rung, tokens, visible_devices())
        read = {"generating": list(map(vars, generating)), "capturing": list(map(vars, capturing))}
        return Output({task.key: json.dumps(read).encode()}, facts)

    def _capture(self, task: Capture, shard: Shard, folder: Folder) -> Output:
        with ExitStack() as stack:  # the files are needed only until the first shard has loaded them
            new = self._is_new((task.weights, task.task.layout.layers))
            rung = stack.enter_context(_on_this_node(task.weights, folder)) if new else self._held
            local = replace(task.task, rung=rung, weights=task.weights.digest)
            output = Output(*self._capturer.run(local, shard.number, shard.start, folder.read))
        self._held = rung
        return output

    def _placebo(self, task: Task, shard: Shard, folder: Folder) -> Output:
        """It is made from the rung's source, where RTN gives the very weights that were exported."""
        if self._is_new("placebos"):
            self._held = self._capturer
        return Output(*self._capturer.run(task, shard.number, shard.start, folder.read))

    def _export(self, task: Export, shard: Shard) -> Output:
        if self._is_new(task):
            with scratch_folder() as into:
                rung = task.weights.rung
                progress.info("exporting %s", rung.name)
                facts = export(checked_folder(rung.source, task.weights.digest), rung, into)
                # Open files outlive their folder, and vanish with the process however it ends.
                paths = {path.relative_to(into).as_posix(): path for path in matching(into, ["**/*"])}
                files = {name: self._holding.enter_context(path.open("rb")) for name, path in paths.items()}
                self._held = files, {**facts, "digest": weights_digest(into)}
        files: dict[str, BinaryIO] = self._held[0]
        mine = list(files)[shard.number :: task.shards]
        for name in mine:
            files[name].seek(0)
        return Output({f"{task.prefix}/{name}": files[name].read() for name in mine}, self._held[1])


def _with_short_factors(speaker: Speaker) -> Speaker:
    """Given a longer context, vLLM would use LongRoPE's long factors even for the texts that capture reads as short."""
    folder = speaker.weights or speaker.tokenizer
    short = short_context(folder) if folder else None
    if short is None:
        return speaker
    settings = dict(speaker.vllm)
    if "max_model_len" in settings and settings["max_model_len"] not in range(1, short + 1):
        del settings["max_model_len"]
    return replace(speaker, context=min(speaker.context or short, short), vllm=settings)


@contextmanager
def _on_this_node(weights: Weights, folder: Folder) -> Iterator[Rung]:
    """The rung as a folder on this machine that needs no rounding, once its digest is seen to be right."""
    with ExitStack() as stack:
        source = weights.rung.source
        prefix = posixpath.commonpath(weights.exported) if weights.exported else ""
        if weights.exported and folder.store.folder:
            source = Source(str(folder.store.folder / prefix))
        elif weights.exported:
            source = Source(str(stack.enter_context(scratch_folder())))
            for key in weights.exported:
                path = Path(source.folder, posixpath.relpath(key, prefix))
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(folder.read(key))
        yield Rung(weights.rung.name, Source(str(checked_folder(source, weights.digest))), weights.rung.dtype)
