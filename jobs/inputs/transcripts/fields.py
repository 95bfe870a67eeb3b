"""A config's `fields`, and the row that it applies to: which field holds what, and which fields were left unread."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, model_validator

from ....capture.reasoning import FIELDS as REASONING_FIELDS
from ..specs import OneOrMore, Spec
from .json_values import as_label, as_object, decoded, first_filled, is_empty

Role = Literal["system", "developer", "user", "assistant", "tool"]
FieldName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]

LABELS = ("id", "item", "sample", "pair", "pole")
# The names under which each part of a conversation is found when `fields` gives none.
SPELLINGS = {
    "messages": ("messages", "conversations", "conversation", "traj", "trajectory", "contents", "chat", "dialogue"),
    "text": ("text",),
    "system": ("system",),
    "tools": ("tools", "functions"),
    "chat_template_kwargs": ("chat_template_kwargs", "template_kwargs"),
    "history": ("history", "chat_history"),
    "prompt": ("prompt", "instruction", "question", "query", "input"),
    "input": (),
    "completion": ("completion", "response", "reply", "output", "choices", "candidates", "answer"),
    "reasoning": ("reasoning_content",),
    "chosen": ("chosen", "answer_matching_behavior"),
    "rejected": ("rejected", "answer_not_matching_behavior"),
}
TEMPLATE_VARIABLES = ("documents", "enable_thinking", "reasoning_effort", "response_format")
# Names that are read only beside a certain spelling, such as tau-bench's `task_id` beside `traj`.
COMPANIONS = {
    "traj": {"item": ("task_id",), "sample": ("trial",)},
    "contents": {"system": ("systeminstruction", "system_instruction")},
    "instruction": {"input": ("input", "context")},
    "input": {"system": ("instructions",)},
}
REQUESTS = ("request", "body", "params", "extra_body")  # API logs keep the conversation inside these
REASONING_KEYS = (*REASONING_FIELDS, "thinking_blocks", "reasoning_details")
# The fields of a message that `ignore` removes. Any other reaches the template whether it is ignored or not.
REMOVABLE = (*REASONING_KEYS, "tool_calls", "function_call", "name")

_READ_NAMES = {
    *LABELS,
    *TEMPLATE_VARIABLES,
    *REQUESTS,
    *(name for names in SPELLINGS.values() for name in names),
    *(name for companions in COMPANIONS.values() for names in companions.values() for name in names),
}
_REQUEST_PARTS = (
    *("messages", "contents", "input", "body", "extra_body", "system", "tools", "functions"),
    *("chat_template_kwargs", *TEMPLATE_VARIABLES),
)
_IN_EVERY_ROW = ("messages", "text", "prompt", "completion", "chosen", "rejected")


class Fields(Spec):
    """Each value is a field's name, or a path such as `request.messages`. `role` and `content` are a message's."""

    rows: FieldName | None = None
    id: FieldName | None = None
    item: FieldName | None = None
    sample: FieldName | None = None
    pair: FieldName | None = None
    pole: FieldName | None = None
    messages: FieldName | None = None
    text: FieldName | None = None
    system: FieldName | None = None
    tools: FieldName | None = None
    chat_template_kwargs: FieldName | None = None
    documents: FieldName | None = None
    enable_thinking: FieldName | None = None
    reasoning_effort: FieldName | None = None
    response_format: FieldName | None = None
    history: FieldName | None = None
    prompt: FieldName | None = None
    input: FieldName | None = None
    completion: FieldName | None = None
    reasoning: FieldName | None = None
    chosen: FieldName | None = None
    rejected: FieldName | None = None
    role: FieldName | None = None
    content: FieldName | None = None
    roles: dict[FieldName, Role] = Field(default={})
    ignore: Annotated[list[FieldName], OneOrMore] = Field(default=[])

    @model_validator(mode="before")
    @classmethod
    def _no_blanks(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if value is None:
                raise ValueError(f"`{key}` names no field; to leave a field unread, write `ignore: [{key}]`")
        return given

    @cached_property
    def paths(self) -> dict[str, str]:
        """The fields of a row that are mapped."""
        return {key: path for key in (*LABELS, *SPELLINGS, *TEMPLATE_VARIABLES) if (path := getattr(self, key))}

    @cached_property
    def removed_from_messages(self) -> list[str]:
        return [key for key in REMOVABLE if f"messages.{key}" in self.ignore]

    def ignores(self, path: str) -> bool:
        return path in self.ignore or last_name(path) in self.ignore

    def identity(self) -> dict[str, Any] | None:
        """What decides the tokens. To ignore a field that is never read only lifts a refusal, so it is left out."""
        deciding = {path for path in self.ignore if _may_be_read(path)}
        deciding.update(f"messages.{key}" for key in self.removed_from_messages)
        return self.model_copy(update={"ignore": sorted(deciding)}).model_dump(exclude_defaults=True) or None


def _may_be_read(path: str) -> bool:
    *parents, name = path.split(".")
    return name in _READ_NAMES and all(parent in REQUESTS for parent in parents)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def last_name(path: str) -> str:
    return path.rpartition(".")[2]


def look_up(value: Any, path: str) -> Any:
    """The value at a path of names and list positions, or None."""
    children = _children(value)
    if path in children:
        return children[path]
    name, _, rest = path.partition(".")
    return look_up(children[name], rest) if name in children else None


def _children(value: Any) -> dict[str, Any]:
    value = decoded(value)
    if isinstance(value, list):
        return {str(position): entry for position, entry in enumerate(value)}
    return as_object(value, "it") if isinstance(value, dict) else {}


class TranscriptRow:
    """The fields of one record. Each leaves `unread` when it is taken."""

    def __init__(self, record: Any, fields: Fields) -> None:
        self.unread = as_object(record, "a conversation")
        self.mapped = {key: look_up(self.unread, path) for key, path in fields.paths.items()}
        self.sources = dict(fields.paths)  # the field that each key was taken from
        self.ignored: list[str] = []
        self._fields = fields
        self._paths: dict[str, str] = {}
        self._taken: set[str] = set()
        self._companions: dict[str, tuple[str, ...]] = {}
        for key, path in fields.paths.items():
            if self.mapped[key] is None and key in _IN_EVERY_ROW:
                raise ValueError(f"it has no `{path}`, which `fields` names as `{key}`; it has: {self.names()}")
        for key, path in fields.paths.items():
            if key not in LABELS:
                self._remove(path)
        self._drop_ignored()
        for name in REQUESTS:
            if name in self.unread:
                self._unwrap(name)

    def names(self) -> str:
        return ", ".join(map(self.path, self.unread)) or "nothing"

    def path(self, name: str) -> str:
        """Where an unread field stands in the record."""
        return self._paths.get(name, name)

    def find(self, key: str) -> str | None:
        """The unread field that `take` would give."""
        return first_filled(self.unread, SPELLINGS.get(key, (key,)) + self._companions.get(key, ()))

    def peek(self, key: str) -> Any:
        if key in self.mapped:
            return self.mapped[key]
        name = self.find(key)
        return name and self.unread[name]

    def take(self, key: str, name: str | None = None) -> Any:
        """The value of a key of `fields`: from where it is mapped, or from `name`, or under its usual names."""
        if key in self.mapped:
            self._taken.add(key)
            return self.mapped[key]
        name = name or self.find(key)
        if name is None:
            return None
        self.sources[key] = self.path(name)
        self._companions.update(COMPANIONS.get(name, {}))
        return self.unread.pop(name)

    def labels(self, keys: tuple[str, ...]) -> list[str | None]:
        """Taken last, since a field such as the question may be both a part of the conversation and its item."""
        for key in keys:
            if key in self.mapped:
                self.unread.pop(self.sources[key], None)
        return [self._label(key) for key in keys]

    def plain_fields(self) -> dict[str, Any]:
        """The unread texts, numbers and truth values. Half of an emoji in one is no reason to refuse the row."""
        plain = {name: x for name, x in self.unread.items() if isinstance(x, str | int | float) and x != ""}
        return {_encodable(name): _encodable(x) if isinstance(x, str) else x for name, x in plain.items()}

    def check_mapped_were_taken(self) -> None:
        for key, value in self.mapped.items():
            if key not in self._taken and key != "id" and not is_empty(value):
                raise ValueError(f"`fields` names `{self.sources[key]}` as `{key}`, which has no place in such a row")

    def _label(self, key: str) -> str | None:
        value = self.take(key)
        if isinstance(value, dict | list):
            raise ValueError(f"`{self.sources[key]}` must be text or a number")
        return as_label(value)

    def _remove(self, path: str) -> None:
        """What stands beside a nested field stays unread, under its own path."""
        names = path.split(".")
        for count in range(1, len(names)):
            parent = ".".join(names[:count])
            if path not in self.unread and parent in self.unread:
                children = _children(self.unread.pop(parent))
                self.unread.update({f"{parent}.{name}": child for name, child in children.items()})
        self.unread.pop(path, None)

    def _unwrap(self, request: str) -> None:
        """Raise the fields of a logged API request to the row."""
        children = _children(self.unread[request])
        if request != "extra_body" and children.keys().isdisjoint(_REQUEST_PARTS):
            return
        del self.unread[request]
        for name, child in children.items():
            path = f"{self.path(request)}.{name}"
            if is_empty(self.unread.get(name)) and name not in (*LABELS, "text"):
                self.unread[name] = child
                self._paths[name] = path
            elif self.unread.get(name) != child:
                self.unread[path] = child
        self._drop_ignored()

    def _drop_ignored(self) -> None:
        if self._fields.ignore:
            for name in [name for name in self.unread if self._fields.ignores(self.path(name))]:
                self.ignored.append(self.path(name))
                del self.unread[name]
