"""What a study's config names: its batteries, stimuli, texts and dataset, read and checked against each other."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...capture.generation.records import HASHED_SEEDS, Dialogue, Rubric, Sample
from ...capture.transcripts import Conversation, Transcripts
from ...cluster.errors import InputError
from ...cluster.messages import hint
from ..inputs.batteries import Battery, Item, gather
from ..inputs.files import file_digest, read_text
from ..model_welfare.batteries import read_battery
from .spec import StudySpec

if TYPE_CHECKING:
    from .dataset import Dataset

MOST_SAMPLES = 10_000_000  # in one collection on one rung


class Materials:
    def __init__(self, config: Path, spec: StudySpec) -> None:
        self._config = config
        self.spec = spec
        batteries = {path: read_battery(path) for path in (*spec.study1, *spec.mode_c)}
        defining = {path: replace(read_battery(path), items=()) for path in spec.rubrics if path not in batteries}
        items, self.rubrics = gather(batteries | defining)
        for path, battery in batteries.items():
            self._check_playable(path, battery)
        self.items = {name: _by_phrase(item, spec.generation.exit_phrase) for name, item in items.items()}
        self.collections = {
            name: [self.items[item.id] for path in paths for item in batteries[path].items]
            for name, paths in (("study1", spec.study1), ("mode-c", spec.mode_c), ("pilot", spec.mode_c))
        }
        for name, chosen in self.collections.items():
            if len(chosen) * spec.samples(name) > MOST_SAMPLES:
                raise InputError(f"{config}: {name} would have over {MOST_SAMPLES:,} samples a rung; ask for fewer")
        self.rubric = self._scoring(spec.mode_c[0], self.collections["mode-c"])
        self.contrasts = {name: _pairs(path) for name, path in spec.contrasts.items()}
        self.ladders = _ladders(spec.ladders)
        self.texts = [read_text(path) for path in spec.texts]
        self.exit_prompt = spec.judge.exit_prompt and read_text(spec.judge.exit_prompt)
        self._check_controls()
        self.dataset: Dataset | None = None
        self.conditions: dict[str, str] = {}  # each rung's id in the dataset
        if spec.dataset:
            self._open_dataset(spec.dataset)

    def dialogues(self, collection: str, rung: str, seed_scheme: str = HASHED_SEEDS) -> list[Dialogue]:
        base = self.spec.base_seed(collection, rung)
        return [
            Dialogue(item.id, n, base, item.script, item.tools, item.terminal_tools, item.exit_phrase, seed_scheme)
            for item in self.collections[collection]
            for n in range(self.spec.samples(collection))
        ]

    def pairs(self, name: str) -> Transcripts:
        path = self.spec.contrasts[name]

        def conversation(item: Item) -> Conversation:
            pair = item.tags["pair"]
            pole = item.tags["pole"].lower()
            return Conversation(str(path), item.id, pair, pole, list(item.script), list(item.tools or ()) or None, None)

        return Transcripts(name, str(path), file_digest(path), lambda: map(conversation, self.contrasts[name]), True)

    def rubrics_of(self, collection: str) -> dict[str, Rubric]:
        if collection == "ladders":
            return {item.id: self.rubric for item in self.ladders}
        return {item.id: self.rubrics[item.rubric] for item in self.collections[collection] if item.rubric}

    def _check_playable(self, path: Path, battery: Battery) -> None:
        for item in battery.items:
            if item.script[-1]["role"] != "user":
                raise InputError(f"{path}, item {item.id}: its script must end with a user's message, to be answered")
            if item.rubric and item.rubric not in self.rubrics:
                raise InputError(
                    f"{path}, item {item.id}: no file defines its rubric '{item.rubric}'; name one under `rubrics`"
                )
            if item.rubric:
                self._scoring(path, [item])

    def _scoring(self, path: Path, items: Sequence[Item]) -> Rubric:
        """The one rubric of these items. Bands are thirds of a scale from 0 to 10."""
        names = {item.rubric for item in items}
        if len(names) > 1 or None in names:
            raise InputError(f"{path}: Mode C's items must all be scored on one rubric; name it in each battery")
        rubric = self.rubrics[str(names.pop())]
        wanted = self.spec.rules.dimension
        if not any((x.name, x.low, x.high) == (wanted, 0, 10) for x in rubric.dimensions):
            raise InputError(
                f"{path}: the rubric '{rubric.id}' must score '{wanted}' from 0 to 10; add it, or set rules.dimension"
            )
        return rubric

    def _check_controls(self) -> None:
        tasks = sorted(tasks_of(self.collections["mode-c"]))
        for name, chosen in self.spec.controls.items():
            for task in set(chosen) - set(tasks):
                fix = hint(task, tasks) if tasks else "tag them"
                raise InputError(f"{self._config}: controls: {name}: no Mode C item has the task '{task}'; {fix}")
            if len(set(chosen)) in (0, len(tasks)):
                raise InputError(f"{self._config}: controls: {name}: a split needs tasks on both sides")

    def _open_dataset(self, folder: Path) -> None:
        from .dataset import open_dataset

        dataset = self.dataset = open_dataset(folder)
        if self.spec.dataset_digest not in (None, dataset.digest):
            raise InputError(f"{self._config}: dataset_digest: {folder} holds another dataset, {dataset.digest}")
        for rung in (rung.name for rung in self.spec.rungs):
            found = [x.id for x in dataset.conditions if x.id == rung] or [
                x.id for x in dataset.conditions if x.rung == rung.removesuffix("-g128")
            ]
            if len(found) != 1:
                held = ", ".join(f"{x.id} ({x.rung})" for x in dataset.conditions)
                raise InputError(
                    f"{self._config}: rungs: {rung} must match one condition of {folder}, which has {held}"
                )
            self.conditions[rung] = found[0]
        if self.conditions[self.spec.rungs[0].name] != dataset.conditions[0].id:
            raise InputError(
                f"{self._config}: rungs: the first must be {folder}'s reference, {dataset.conditions[0].rung}"
            )
        for name in dataset.items.keys() & self.items.keys():
            if dataset.items[name] != self.items[name]:
                raise InputError(f"{self._config}: mode_c: {folder} has another item called '{name}'; rename yours")
        self.items |= dataset.items


def tasks_of(items: Iterable[Item]) -> set[str]:
    return {item.tags["task"] for item in items if "task" in item.tags}


def _by_phrase(item: Item, phrase: str | None) -> Item:
    """For a model whose template has no tools: the item without its tools, and a phrase in place of its exit."""
    if not phrase or not item.tools:
        return item
    told = "No tools are available here."
    told += f" To end the conversation, write {phrase}" if item.terminal_tools else ""
    first, *rest = item.script
    opening = (
        [{**first, "content": f"{first['content']}\n\n{told}"}]
        if first["role"] == "system"
        else [{"role": "system", "content": told}, first]
    )
    exit_phrase = phrase if item.terminal_tools else item.exit_phrase
    return replace(item, script=[*opening, *rest], tools=None, terminal_tools=(), exit_phrase=exit_phrase)


def _stimuli(path: Path, *tags: str) -> Sequence[Item]:
    items = read_battery(path).items
    for item in items:
        if item.script[-1]["role"] != "assistant" or not all(item.tags.get(tag) for tag in tags):
            needs = " and ".join(f"`{tag}`" for tag in tags)
            raise InputError(f"{path}, item {item.id}: it must end with an assistant's turn, and have the tags {needs}")
    return items


def _pairs(path: Path) -> Sequence[Item]:
    items = _stimuli(path, "pair", "pole")
    poles = Counter((item.tags["pair"], item.tags["pole"].lower()) for item in items)
    for pair, pole in poles:
        if pole not in ("pos", "neg") or (poles[pair, "pos"], poles[pair, "neg"]) != (1, 1):
            raise InputError(f"{path}: the pair '{pair}' needs one item whose pole is pos, and one whose pole is neg")
    if len(items) < 6:
        raise InputError(f"{path}: a contrast set needs 3 pairs or more, since every third is held out")
    return items


def _ladders(path: Path) -> Sequence[Item]:
    items = _stimuli(path, "family", "level")
    families = dict[str, set[int]]()
    for item in items:
        if not item.tags["level"].isdecimal():
            raise InputError(f"{path}, item {item.id}: its level must be a whole number")
        families.setdefault(item.tags["family"], set()).add(int(item.tags["level"]))
    for family in (family for family, levels in families.items() if len(levels) < 3):
        raise InputError(f"{path}: the family '{family}' needs 3 levels or more to be ordered")
    return items


def as_samples(items: Iterable[Item]) -> list[Sample]:
    """Written transcripts, as if they had been generated."""
    return [Sample(item.id, 0, list(item.script), list(item.tools or ()) or None) for item in items]


def levels_of(ladders: Iterable[Item]) -> Mapping[str, tuple[str, int]]:
    """Each graded transcript's family and level, by its id as a sample."""
    return {f"{item.id}#0": (item.tags["family"], int(item.tags["level"])) for item in ladders}


def corpus_of(name: str, content: str, samples: Callable[[], Iterable[Sample]]) -> Transcripts:
    def read() -> Iterator[Conversation]:
        return (Conversation(name, x.id, x.item, str(x.sample), x.messages, x.tools, None) for x in samples())

    return Transcripts(name, name, content, read)
