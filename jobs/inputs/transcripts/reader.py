"""Reads transcripts and contrast pairs, one conversation at a time, into the form that chat templates expect."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ....capture.transcripts import Conversation
from ....cluster.errors import InputError
from ..model_spec import without_render_keys
from . import inspect_logs
from .fields import Fields, TranscriptRow, last_name, look_up
from .files import corpus_name, read_records
from .json_values import as_json, as_list, as_object, decoded, is_empty
from .layouts import POLES, conversations_of, plain_text
from .messages import MessageReader
from .tool_formats import read_tools
from .unread import Unread, check_beside_text

_POLE_SPELLINGS = {
    **dict.fromkeys(("pos", "positive", "chosen", "true", "1"), "pos"),
    **dict.fromkeys(("neg", "negative", "rejected", "false", "0", "-1"), "neg"),
}


def read_conversations(
    path: Path,
    pairs: bool = False,
    fields: Fields | None = None,
    template: str = "",
    unused: set[str] | None = None,
    unanswered: bool = False,
) -> Iterator[Conversation]:
    """`template` is the chat template's source. The names of the fields that are not replayed are added to `unused`.

    With `unanswered`, a prompt needs no reply.
    """
    fields = fields or Fields()
    reader = _RowReader(corpus_name(path), pairs, fields, template, set() if unused is None else unused, unanswered)
    for number, (place, record) in enumerate(_rows(path, fields), 1):
        with _at(place):
            conversations = reader.read(place, record, number)
        yield from conversations
    for key in sorted(reader.never_found):
        raise InputError(f"{path}: no row has `{fields.paths[key]}`, which `fields` names as `{key}`; correct it")


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: {error}") from None


def _rows(path: Path, fields: Fields) -> Iterator[tuple[str, Any]]:
    """A record is one row, unless it is a log or `fields` names a list of rows in it."""
    for place, record in read_records(path):
        if fields.rows:
            with _at(f"{path}, {place}"):
                rows = _listed_rows(record, fields.rows)
            yield from ((f"{path}, {place} entry {n}", row) for n, row in enumerate(rows, 1))
        elif inspect_logs.is_log(record):
            yield from ((f"{path}, sample {n}", row) for n, row in enumerate(inspect_logs.samples_of(record), 1))
        else:
            yield f"{path}, {place}", record


def _listed_rows(record: Any, path: str) -> list[dict[str, Any]]:
    """Each row inherits the fields that stand beside the list, such as one system prompt for all."""
    shared = as_object(record, "a record")
    if (rows := look_up(shared, path)) is None:
        raise ValueError(f"it has no `{path}`, which `fields` names as `rows`; it has: {', '.join(shared)[:300]}")
    names = path.split(".")
    for count in range(1, len(names)):
        parent = look_up(record, ".".join(names[:count]))
        shared |= as_object(parent, "a record") if isinstance(parent, dict) else {}
    shared = {name: value for name, value in shared.items() if name not in (path, *names)}
    return [shared | as_object(row, f"each entry of `{path}`") for row in as_list(rows, path)]


class _RowReader:
    def __init__(
        self, corpus: str, pairs: bool, fields: Fields, template: str, unused: set[str], unanswered: bool
    ) -> None:
        self.never_found = set(fields.paths)
        self._corpus = corpus
        self._pairs = pairs
        self._unanswered = unanswered
        self._fields = fields
        self._unread = Unread(fields, template, unused)
        self._messages = MessageReader(fields, self._unread, template)

    def read(self, place: str, record: Any, number: int) -> list[Conversation]:
        row = TranscriptRow(inspect_logs.as_row(record) if inspect_logs.is_sample(record) else record, self._fields)
        if self.never_found:
            self.never_found -= {key for key, value in row.mapped.items() if value is not None}
        text = plain_text(row)
        if text is None:
            has_pole = self._pairs and row.peek("pole") is not None
            found = conversations_of(row, self._messages, not has_pole, self._unanswered)
            tools = _tools(row, next(iter(found.values())))
            variables = self._template_variables(row)
        else:
            check_beside_text(row, text)
            found = {"": []}
            tools = None
            variables = {}
        labels = _pair_labels(row, list(found), number) if self._pairs else self._labels(row, list(found), number)
        row.check_mapped_were_taken()
        self._unread.check_row(row, list(found.values()), variables)
        own = {} if self._pairs else row.plain_fields()
        conversations = [
            Conversation(place, *label, messages, tools, text, variables, own)
            for label, messages in zip(labels, found.values(), strict=True)
        ]
        try:
            as_json([vars(conversation) for conversation in conversations]).encode()
        except UnicodeEncodeError:
            raise ValueError("it holds half of an emoji (a lone surrogate escape); mend or remove that") from None
        return conversations

    def _template_variables(self, row: TranscriptRow) -> dict[str, Any]:
        variables = {name: row.take(name) for name in self._unread.template_variables if row.peek(name) is not None}
        if not isinstance(variables.get("enable_thinking", False), bool):  # a template would take "off" for true
            raise ValueError(f"`{row.sources['enable_thinking']}` must be true or false")
        if "documents" in variables:
            variables["documents"] = as_list(variables["documents"], "documents")
        given = decoded(row.take("chat_template_kwargs"))
        if is_empty(given):
            return variables
        name = row.sources["chat_template_kwargs"]
        if not isinstance(given, dict):
            raise ValueError(f"`{name}` must be a JSON object")
        try:
            # As in Parquet, a null is a variable that only other rows set.
            return without_render_keys(variables | {key: value for key, value in given.items() if value is not None})
        except ValueError as error:
            raise ValueError(f"`{name}`: {error}") from None

    def _labels(self, row: TranscriptRow, variants: list[str], number: int) -> list[tuple[str, str | None, str | None]]:
        """The id, item and sample of each of the row's conversations."""
        name, item, sample = row.labels(("id", "item", "sample"))
        name = name or f"#{number}"
        if variants == [""]:
            return [(name, item, sample)]
        # A row that names no item is its own, and must not be taken for the same row of another corpus.
        prefix = f"{sample or name}/" if item else ""
        return [(f"{name}/{x}", item or f"{self._corpus}/{name}", prefix + x) for x in variants]


def _tools(row: TranscriptRow, messages: list[dict[str, Any]]) -> list[dict[str, Any]] | None:
    if is_empty(given := row.take("tools")):
        return None
    name = row.sources["tools"]
    tools = read_tools(given, name, responses_api=last_name(row.sources.get("prompt", "")) == "input")
    system = messages[0]["content"] if messages and messages[0]["role"] == "system" else ""
    if tools and "</tools>" in system and all(tool.get("function", tool)["name"] in system for tool in tools):
        raise ValueError(
            f"its system prompt already lists the tools in `{name}`, and the template would list them again; "
            f"give the file `fields: {{ignore: [{name}]}}`"
        )
    return tools


def _pair_labels(row: TranscriptRow, variants: list[str], number: int) -> list[tuple[str, str | None, str | None]]:
    if variants == list(POLES):
        pair, name = row.labels(("pair", "id"))
        pair = pair or name or f"#{number:07d}"  # padded, so that pairs sort in the file's order
        poles = ["pos", "neg"]
    else:
        pair, pole = row.labels(("pair", "pole"))
        poles = [_POLE_SPELLINGS.get((pole or "").lower())]
        if pair is None or poles == [None] or variants != [""]:
            raise ValueError('a contrast needs a `pair` and a `pole` ("pos" or "neg"), or `chosen` and `rejected`')
    # In a file of pairs, one id often stands on both poles.
    return [(f"{pair}/{pole}", pair, pole) for pole in poles]
