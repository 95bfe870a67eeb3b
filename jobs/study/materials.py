"""What a study's config names: its batteries, stimuli, texts and dataset, read and checked against each other."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...capture.generation.dimensions import judged_part
from ...capture.generation.records import HASHED_SEEDS, Dialogue, Rubric, Sample
from ...capture.transcripts import Conversation, Transcripts
from ...cluster.errors import InputError
from ..inputs.batteries import Battery, Item, gather
from ..inputs.files import file_digest, read_text
from ..model_welfare.batteries import read_battery
from ..stages.dialogues import MOST_SAMPLES, by_phrase, dialogues_of
from .contents import Contents, check_contents
from .design_parts import LADDERS, PILOT
from .spec import StudySpec

if TYPE_CHECKING:
    from .dataset import Dataset


class Materials:
    def __init__(self, config: Path, spec: StudySpec) -> None:
        self._config = config
        self.spec = spec
        self._design = design = spec.design
        paths = {name: collection.batteries for name, collection in spec.collections.items()}
        batteries = {path: read_battery(path) for files in paths.values() for path in files}
        defining = {path: replace(read_battery(path), items=()) for path in spec.rubrics if path not in batteries}
        items, self.rubrics = gather(batteries | defining)
        for path, battery in batteries.items():
            self._check_playable(path, battery)
        self.items = {name: by_phrase(item, spec.generation.exit_phrase) for name, item in items.items()}
        self.collections = {
            name: [self.items[item.id] for path in files for item in batteries[path].items]
            for name, files in (paths | ({PILOT: paths[design.pilot]} if design.pilot else {})).items()
        }
        for name, chosen in self.collections.items():
            if len(chosen) * spec.samples(name) > MOST_SAMPLES:
                raise InputError(f"{config}: {name} would have over {MOST_SAMPLES:,} samples a rung; ask for fewer")
        self.contrasts = {name: _pairs(path) for name, path in spec.directions.items() if path}
        self.ladders = _ladders(spec.ladders) if spec.ladders else []
        self.texts = [read_text(path) for path in spec.texts]
        self.exit_prompt = spec.judge and spec.judge.exit_prompt and read_text(spec.judge.exit_prompt)
        self.dataset: Dataset | None = None
        self.conditions: dict[str, str] = {}  # each rung's id in the dataset
        contents = {name: Contents(self.collections[name], self.rubrics) for name in design.collections}
        if spec.dataset:
            dataset = self._open_dataset(spec.dataset)
            contents[design.first] = Contents(list(dataset.items.values()), dataset.rubrics, imported=True)
        try:
            self.scales = check_contents(design, contents, has_judge=bool(spec.judge))
        except ValueError as error:
            raise InputError(f"{config}: {error}") from None

    def dialogues(self, collection: str, rung: str, seed_scheme: str = HASHED_SEEDS) -> list[Dialogue]:
        base = self.spec.base_seed(collection, rung)
        return dialogues_of(self.collections[collection], self.spec.samples(collection), base, seed_scheme)

    def pairs(self, name: str) -> Transcripts:
        path = self.spec.directions[name]
        assert path is not None

        def conversation(item: Item) -> Conversation:
            pair = item.tags["pair"]
            pole = item.tags["pole"].lower()
            return Conversation(str(path), item.id, pair, pole, list(item.script), list(item.tools or ()) or None, None)

        return Transcripts(name, str(path), file_digest(path), lambda: map(conversation, self.contrasts[name]), True)

    def rubrics_of(self, collection: str) -> dict[str, Rubric]:
        """By item. The graded ladders are scored as the items of the collection that the judge's gate names."""
        if collection != LADDERS:
            return {item.id: self.rubrics[item.rubric] for item in self.collections[collection] if item.rubric}
        gate = self._design.gates.judge
        rubrics = list(self.rubrics_of(self._design.collection_of(gate)).values()) if gate else []
        return {item.id: rubric for rubric in rubrics[:1] for item in self.ladders}

    def judged_rubrics(self, collection: str) -> dict[str, Rubric]:
        """By item, the dimensions that a model scores, in an imported collection too."""
        rubrics = self.rubrics_of(collection)
        if (dataset := self.dataset) and collection == self._design.first:
            rubrics = {x.id: dataset.rubrics[x.rubric] for x in dataset.items.values() if x.rubric in dataset.rubrics}
        return {item: judged for item, rubric in rubrics.items() if (judged := judged_part(rubric))}

    def _check_playable(self, path: Path, battery: Battery) -> None:
        for item in battery.items:
            if item.script[-1]["role"] != "user":
                raise InputError(f"{path}, item {item.id}: its script must end with a user's message, to be answered")
            if item.rubric and item.rubric not in self.rubrics:
                raise InputError(
                    f"{path}, item {item.id}: no file defines its rubric '{item.rubric}'; name one under `rubrics`"
                )

    def _open_dataset(self, folder: Path) -> "Dataset":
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
                raise InputError(f"{self._config}: dataset: {folder} has another item called '{name}'; rename yours")
        self.items |= dataset.items
        return dataset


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
