"""What a capture's `prompts` name: each file's prompts, the rubrics that score their replies, and the measures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...capture.generation.dimensions import judged_part
from ...capture.generation.records import Dimension, Rubric
from ...capture.stated_template import stated_template
from ...capture.token_choices import TURN_OUTPUTS
from ...cluster.errors import InputError
from ...cluster.messages import hint
from ..inputs.batteries import Battery, gather
from ..inputs.battery_spec import RubricSpec
from ..inputs.files import read_text
from ..inputs.prompt_files import Prompt, battery_prompts, row_prompts
from ..inputs.specs import load_spec, refuse_repeats
from ..inputs.transcripts.files import corpus_name
from ..inputs.transcripts.reader import read_conversations
from ..inputs.yaml_files import read_yaml
from ..model_welfare.batteries import SUFFIXES, TEXT_PROTOBUF, read_battery
from ..stages.dialogues import MOST_SAMPLES, by_phrase
from ..stages.judge import Judge
from ..stages.subject import Subject
from .spec import CaptureSpec, PromptFile

REPLY_TOKENS = "reply_tokens"
EXITED = "exited"
ANSWERED = "answered"
CHOSE_FIRST = "chose_first"  # a rubric's dimension of this name takes the place of the reading of the reply
CONSISTENCY = "consistency"


@dataclass(frozen=True)
class PromptSet:
    """One file's. `rubrics` are by the id of what is played."""

    name: str
    place: str
    prompts: Sequence[Prompt]
    rubrics: Mapping[str, Rubric]
    unused_fields: set[str]

    def labels(self, prompt: Prompt) -> dict[str, Any]:
        """A score becomes a label too, and keeps its name."""
        scored = {dimension.name.lower() for dimension in self.dimensions}
        return {f"field_{name}" if name.lower() in scored else name: x for name, x in prompt.labels.items()}

    @cached_property
    def dimensions(self) -> list[Dimension]:
        return list(dict.fromkeys(x for rubric in self.rubrics.values() for x in rubric.dimensions))

    @property
    def measures(self) -> list[str]:
        preference = [CONSISTENCY, CHOSE_FIRST, ANSWERED] if any(x.options for x in self.prompts) else []
        exits = [EXITED] if any(x.played.offers_exit for x in self.prompts) else []
        return list(dict.fromkeys([*(x.name for x in self.dimensions), *preference, *exits, REPLY_TOKENS]))


class Prompts:
    """Creating one reads and checks the files, without transformers."""

    def __init__(self, subject: Subject, spec: CaptureSpec) -> None:
        self._subject = subject
        self._spec = spec
        self._batteries = {x.file: read_battery(x.file) for x in spec.prompts if x.file.suffix.lower() in SUFFIXES}
        defining = dict(self._rubric_files())
        self._listed = {name: rubric for battery in defining.values() for name, rubric in battery.rubrics.items()}
        _, self._rubrics = gather(defining | self._batteries)
        self.sets = {corpus_name(entry.file): self._read(entry) for entry in spec.prompts}
        self.measures = list(dict.fromkeys(name for own in self.sets.values() for name in own.measures))
        self._check_rubrics()

    @cached_property
    def judge(self) -> Judge:
        spec = self._spec.judge
        return Judge(self._subject, spec, spec and spec.exit_prompt and read_text(spec.exit_prompt))

    def _rubric_files(self) -> Iterator[tuple[Path, Battery]]:
        """Each as a battery without items. A file holds one rubric, or is a battery that defines some."""
        for path in self._spec.rubrics:
            document = None if path.suffix.lower() in TEXT_PROTOBUF else read_yaml(path)
            if isinstance(document, dict) and document.keys().isdisjoint(["items", "rubrics"]):
                rubric = load_spec(path, RubricSpec).rubric()
                yield path, Battery(rubric.id, (), {rubric.id: rubric})
            else:
                yield path, replace(read_battery(path), items=())

    def _read(self, entry: PromptFile) -> PromptSet:
        path = entry.file
        name = corpus_name(path)
        generation = self._spec.generation
        unused: set[str] = set()
        if path in self._batteries:
            if entry.fields.model_fields_set:
                raise InputError(f"{self._subject.config}: prompts: {path.name} is a battery; remove its `fields`")
            items = (by_phrase(item, generation.exit_phrase) for item in self._batteries[path].items)
            prompts = list(battery_prompts(str(path), items))
        else:
            template = self._subject.template_source or stated_template(Path(self._subject.source.folder))
            prompts = list(row_prompts(name, read_conversations(path, False, entry.fields, template, unused, True)))
        if not prompts:
            raise InputError(f"{path}: it has no prompt")
        try:
            refuse_repeats((prompt.played.id for prompt in prompts), "id")
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
        if len(prompts) * generation.samples > MOST_SAMPLES:
            raise InputError(f"{path}: it would have over {MOST_SAMPLES:,} samples a rung; lower generation.samples")
        rubrics = {x.played.id: rubric for x in prompts if (rubric := self._rubric(entry, x.played.rubric))}
        return PromptSet(name, str(path), prompts, rubrics, unused)

    def _rubric(self, entry: PromptFile, own: str | None) -> Rubric | None:
        """The one that the config gives the file, or else the battery's own, or else the only one under `rubrics`."""
        place = f"{self._subject.config}: prompts: {entry.file.name}"
        name = entry.rubric or own
        if name is None and len(self._listed) > 1:
            raise InputError(f"{place}: say which rubric scores it, as in `rubric: {next(iter(self._listed))}`")
        if name is not None and name not in self._rubrics:
            fix = hint(name, list(self._rubrics)) if self._rubrics else "name one under `rubrics`"
            raise InputError(f"{place}: no file defines its rubric '{name}'; {fix}")
        return self._rubrics[name] if name else next(iter(self._listed.values()), None)

    def _check_rubrics(self) -> None:
        spec = self._spec
        config = self._subject.config
        used = {rubric.id: rubric for own in self.sets.values() for rubric in own.rubrics.values()}
        judged = [name for name, rubric in used.items() if judged_part(rubric)]
        if judged and not spec.judge:
            raise InputError(f"{config}: judge: the rubric '{judged[0]}' needs one; name a model, or use a `pattern`")
        if spec.judge and not judged:
            raise InputError(f"{config}: judge: no rubric has a question for it; add one under `rubrics`, or remove it")
        scales: dict[str, tuple[int, int]] = {CHOSE_FIRST: (0, 1)}
        for dimension in (dimension for rubric in used.values() for dimension in rubric.dimensions):
            name = dimension.name
            if name in (REPLY_TOKENS, EXITED, ANSWERED, CONSISTENCY, *TURN_OUTPUTS):
                raise InputError(f"{config}: rubrics: '{name}' is a measure of rungway's own; rename that dimension")
            if (scale := scales.setdefault(name, (dimension.low, dimension.high))) != (dimension.low, dimension.high):
                raise InputError(
                    f"{config}: rubrics: '{name}' is scored from {scale[0]} to {scale[1]} elsewhere; rename it"
                )
        for name in (name for name in self.measures if name in spec.directions):
            raise InputError(f"{config}: directions: '{name}' is a measure of the replies; give it another name")
