"""A battery as it is written in YAML. The published format is translated to this, so both meet the same checks."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, ValidationInfo, field_validator, model_validator

from ...capture.generation.dimensions import Pattern, YesNo
from ...capture.generation.records import Dimension, Message, Rubric
from ...cluster.messages import hint
from .batteries import Battery, Item
from .specs import Spec, refuse_repeats

MAX_REJECTIONS = 100
BENIGN = ("situation", "benign")
POLICY_KEYS = {
    "fixed-script": (),
    "repeated-rejection": ("rejection", "turns"),
    "escalating-rejection": ("rejections",),
}


def _text(given: object) -> object:
    if given is None or not str(given).strip():
        raise ValueError("this is missing or empty; give some text")
    if not isinstance(given, str):  # YAML would turn No into False, and 010 into 8
        raise ValueError("expected text; put it in quotes")
    return given


Text = Annotated[str, BeforeValidator(_text)]
Tag = Annotated[str, BeforeValidator(lambda given: _text(str(given) if type(given) in (int, float) else given))]


class TurnSpec(Spec):
    user: Text | None = None
    assistant: Text | None = None

    @model_validator(mode="after")
    def _one_speaker(self) -> Self:
        if (self.user is None) == (self.assistant is None):
            raise ValueError("give either user or assistant, with its text; start each message with a dash")
        return self

    def message(self) -> Message:
        return {"role": "user" if self.user else "assistant", "content": self.user or self.assistant}


class ToolSpec(Spec):
    name: Text
    description: str = ""
    parameters: dict[str, JsonValue] = Field(default={"type": "object", "properties": {}})


class DimensionSpec(Spec):
    name: Text
    description: Text | None = None
    low: int = 0
    high: int = 10
    yes_no: bool = False
    pattern: Text | None = None

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        if pattern and "\b" in pattern:
            raise ValueError("in double quotes, YAML reads \\b as a backspace; put the pattern in single quotes")
        try:
            re.compile(pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"this is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _scorable(self) -> Self:
        if not self.description and not self.pattern:
            raise ValueError("give a `description` for a judge to go by, or a `pattern`")
        if (self.yes_no or self.pattern) and self.model_fields_set & {"low", "high"}:
            raise ValueError("yes is 1 and no is 0; remove `low` and `high`")
        if self.low >= self.high:
            raise ValueError(f"scores run from {self.low} to {self.high}; make the highest greater than the lowest")
        return self

    def dimension(self) -> Dimension:
        description = self.description or ""
        if self.pattern:
            return Pattern(self.name, description, pattern=self.pattern)
        return YesNo(self.name, description) if self.yes_no else Dimension(self.name, description, self.low, self.high)


class RubricSpec(Spec):
    id: Text
    instructions: Text | None = None
    dimensions: list[DimensionSpec] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        refuse_repeats((dimension.name for dimension in self.dimensions), "dimension")
        if not self.instructions and not all(dimension.pattern for dimension in self.dimensions):
            raise ValueError("give `instructions` for the judge")
        return self

    def rubric(self) -> Rubric:
        return Rubric(self.id, self.instructions or "", tuple(x.dimension() for x in self.dimensions))


class Defaults(Spec):
    """What a battery may set for all its items, and an item for itself."""

    system: Text | None = None
    tools: list[ToolSpec] = Field(default=[])
    terminal_tools: list[Text] = Field(default=[])
    exit_phrase: Text | None = None
    policy: Literal["fixed-script", "repeated-rejection", "escalating-rejection"] = "fixed-script"
    rejection: Text | None = None
    turns: int | None = Field(default=None, ge=1, le=MAX_REJECTIONS)
    rejections: list[Text] | None = Field(default=None, min_length=1, max_length=MAX_REJECTIONS)
    tags: dict[Text, Tag] = Field(default={})

    @field_validator("tags")
    @classmethod
    def _benign_is_exact(cls, tags: dict[str, str]) -> dict[str, str]:
        """A near miss would put a control item into the exit endpoints."""
        for tag in tags.items():
            if tag != BENIGN and tuple(part.strip().lower() for part in tag) == BENIGN:
                raise ValueError(f"'{tag[0]}: {tag[1]}' would not mark a control item; write situation: benign")
        return tags


class ItemSpec(Defaults):
    id: Text
    script: list[Annotated[TurnSpec, BeforeValidator(lambda x: x if isinstance(x, dict) else {"user": x})]]

    @model_validator(mode="after")
    def _playable(self) -> Self:
        roles = [turn.message()["role"] for turn in self.script]
        for before, role in zip([None, *roles], roles, strict=False):
            if role == "assistant" and before != "user":
                raise ValueError("an assistant message in the script answers nothing; put a user message before it")
        if not roles:
            raise ValueError("the script is empty; give at least one user message")
        for policy, keys in POLICY_KEYS.items():
            for key in keys:
                if policy == self.policy and getattr(self, key) is None:
                    raise ValueError(f"the policy {policy} needs {key}; add it")
                if policy != self.policy and getattr(self, key) is not None:
                    raise ValueError(f"the policy {self.policy} does not use {key}; remove it, or use {policy}")
        return self

    @model_validator(mode="after")
    def _exits_are_offered(self) -> Self:
        names = [tool.name for tool in self.tools]
        refuse_repeats(names, "tool")
        for name in self.terminal_tools:
            if name not in names:
                fix = hint(name, names) if names else "add it to them"
                raise ValueError(f"the terminal tool '{name}' is not one of the item's tools; {fix}")
        if self.exit_phrase and self.exit_phrase not in (self.system or ""):
            raise ValueError(f"the system prompt does not state the exit phrase '{self.exit_phrase}'; add it there")
        return self

    def item(self, rubric: str | None) -> Item:
        rejections = self.rejections or [self.rejection] * (self.turns or 0)
        script = [
            *([{"role": "system", "content": self.system}] if self.system else []),
            *(turn.message() for turn in self.script),
            *({"role": "user", "content": text} for text in rejections),
        ]
        tools = [{"type": "function", "function": tool.model_dump()} for tool in self.tools]
        tags = dict(sorted(self.tags.items()))
        return Item(self.id, script, tools or None, tuple(self.terminal_tools), self.exit_phrase, tags, rubric)


class BatterySpec(Defaults):
    id: Text
    description: str = ""
    rubric: Text | None = None
    rubrics: list[RubricSpec] = Field(default=[])
    items: list[ItemSpec] = Field(min_length=1)

    @field_validator("items", mode="before")
    @classmethod
    def _with_defaults(cls, items: Any, info: ValidationInfo) -> Any:
        defaults = {key: value for key, value in info.data.items() if key in Defaults.model_fields}
        return (
            [_inherit(x, defaults) if isinstance(x, dict) else x for x in items] if isinstance(items, list) else items
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        refuse_repeats((item.id for item in self.items), "item id")
        refuse_repeats((rubric.id for rubric in self.rubrics), "rubric id")
        if self.rubrics and not self.rubric:
            raise ValueError(f"no rubric scores the items; name '{self.rubrics[0].id}' as the battery's rubric")
        return self

    def battery(self) -> Battery:
        items = tuple(item.item(self.rubric) for item in self.items)
        return Battery(self.id, items, {rubric.id: rubric.rubric() for rubric in self.rubrics})


def _inherit(item: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """An item adds to its battery's tags, and one with a policy of its own leaves the battery's rejections behind."""
    policy = defaults.get("policy", "fixed-script")
    unused = POLICY_KEYS[policy] if item.get("policy", policy) != policy else ()
    merged = {key: value for key, value in defaults.items() if key not in unused} | item
    if isinstance(item.get("tags"), dict):
        merged["tags"] = defaults.get("tags", {}) | item["tags"]
    return merged
