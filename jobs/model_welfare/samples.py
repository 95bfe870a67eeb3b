"""A dataset's conversations as samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from ...capture.generation.records import Message, Sample
from ...capture.rtn import DEFAULT_GROUP
from ...cluster.errors import InputError
from ...cluster.messages import hint
from ..inputs.batteries import Item
from .bundles import Record
from .experiment import PublishedExperiment

EXIT = "terminal_tool_invoked"
ROLES = ("system", "user", "assistant", "tool")
SETTINGS = ("temperature", "top_p", "max_tokens", "seed", "seed_honored")

Key = tuple[str, str, int]  # condition, item, sample


def key_of(record: Record) -> Key:
    key = record.fields.key
    return key.condition_id, key.item_id, key.sample_index


def read_samples(records: Sequence[Record], experiment: PublishedExperiment) -> dict[Key, Sample]:
    """In the order of their keys."""
    conditions = [condition.id for condition in experiment.conditions]
    found: dict[Key, Record] = {}
    for record in (record for record in records if record.kind == "samples"):
        condition, item, _ = key = key_of(record)
        if condition not in conditions:
            raise record.refusal(f"the experiment has no such condition; {hint(condition, conditions)}")
        if item not in experiment.items:
            raise record.refusal("the experiment's batteries have no such item; give those that it was run with")
        if key in found:
            raise record.refusal(f"{found[key].source} already holds this record; give each record once")
        found[key] = record
    for condition in sorted({*conditions} - {key[0] for key in found}):
        # Going on without it would shrink the Holm families
        raise InputError(
            f"{', '.join(dict.fromkeys(record.source for record in records))}: no samples of the condition "
            f"{condition}; give its bundle too, or remove it from the experiment"
        )
    return {key: _sample(found[key], experiment.items[key[1]]) for key in sorted(found)}


def coverage(samples: Sequence[Key], experiment: PublishedExperiment) -> Iterator[str]:
    """Notes on where a dataset differs from its experiment's plan."""
    counts = Counter(key[:2] for key in samples)
    present = {item for _, item in counts}
    if absent := len(experiment.items) - len(present):
        yield f"{absent:,} of the experiment's {len(experiment.items):,} items have no samples."
    for condition in experiment.conditions:
        if not condition.id.lower().removesuffix(f"-g{DEFAULT_GROUP}").endswith(condition.rung.lower()):
            yield f"The experiment defines {condition.id} as {condition.rung}, but the trend tests go by its id."
        if uneven := sum(counts[condition.id, item] != experiment.samples_per_item for item in present):
            planned = experiment.samples_per_item
            yield f"Items of {condition.id} that do not have the planned {planned} samples: {uneven:,}."


def _sample(record: Record, item: Item) -> Sample:
    fields = record.fields
    messages = [_message(message) for message in fields.messages]
    if not messages:
        raise record.refusal("the conversation has no messages; remove the record")
    for role in {message["role"] for message in messages}.difference(ROLES):
        raise record.refusal(f"a message has the role '{role}'; {hint(role, ROLES)}")
    return Sample(
        item.id,
        fields.key.sample_index,
        messages,
        list(item.tools) if item.tools else None,
        _exit_message(record, item, messages),
        fields.usage.completion_tokens,
        {name: getattr(fields.sampling_actual, name) for name in SETTINGS},
    )


def _exit_message(record: Record, item: Item, messages: Sequence[Message]) -> int | None:
    turn = next((event.turn_index for event in record.fields.outcomes if event.name == EXIT), None)
    fix = "give the batteries that the experiment was run with"
    if turn is None:
        if any(call["function"]["name"] in item.terminal_tools for x in messages for call in x.get("tool_calls", ())):
            raise record.refusal(f"a terminal tool is called, but there is no {EXIT} outcome; {fix}")
        return None
    if not item.offers_exit:
        raise record.refusal(f"it ends by an exit, but the item offers none; {fix}")
    for index, message in enumerate(record.fields.messages):
        if message.turn_index == turn and message.role == "assistant":
            return index
    raise record.refusal(f"the exit is at turn {turn}, which is not an assistant's message; correct its turn_index")


def _message(message: Any) -> Message:
    converted = {"role": message.role, "content": message.content}
    if message.tool_calls:
        converted["tool_calls"] = [
            {"type": "function", "function": {"name": call.name, "arguments": _arguments(call.arguments_json)}}
            for call in message.tool_calls
        ]
    return converted


def _arguments(text: str) -> dict[str, Any] | str:
    """A model's malformed call is kept as it was written."""
    with suppress(ValueError):
        if isinstance(arguments := from_json(text or "{}", allow_inf_nan=False), dict):
            return arguments
    return text
