"""The samples of an Inspect log, with what the model saw that their messages leave out."""

from collections.abc import Iterator
from typing import Any

from .arrow_nulls import without_nulls
from .fields import look_up
from .json_values import as_label, as_object
from .tool_formats import as_function

_ATTACHMENT = "attachment://"


def is_log(record: Any) -> bool:
    return isinstance(record, dict) and isinstance(record.get("eval"), dict) and isinstance(record.get("samples"), list)


def is_sample(record: Any) -> bool:
    return isinstance(record, dict) and "epoch" in record and "messages" in record and "events" in record


def samples_of(log: dict[str, Any]) -> Iterator[Any]:
    """A task's sample is an item, and each epoch is a sample of it."""
    task = log["eval"].get("task", "")
    settings = _settings(log)
    for sample in log["samples"]:
        if not isinstance(sample, dict):
            yield sample
            continue
        name = as_label(sample.get("id"))
        epoch = as_label(sample.get("epoch")) or "1"
        labels = {"id": f"{name}#{epoch}", "item": f"{task}/{name}", "sample": epoch}
        yield {"events": [], **sample, "epoch": None, **labels, **settings}


def _settings(log: dict[str, Any]) -> dict[str, Any]:
    """Those that shape a prompt, as the fields of a row. The task's override the model's."""
    given = {}
    for path in ("eval.model_args", "eval.model_generate_config", "plan.config"):
        if isinstance(found := look_up(log, path), dict):
            given |= as_object(found, path)
    names = ("reasoning_effort", "extra_body", "enable_thinking", "chat_template")
    return {"system": given.get("system_message")} | {name: given.get(name) for name in names}


def as_row(sample: dict[str, Any]) -> dict[str, Any]:
    """The tools are recorded only in the model's events, and `output` repeats one of the messages."""
    attachments = sample.get("attachments")
    attachments = attachments if isinstance(attachments, dict) else {}
    offered = []
    for event in sample["events"] if isinstance(sample["events"], list) else ():
        tools = isinstance(event, dict) and event.get("event") == "model" and event.get("tools")
        if isinstance(tools, list) and tools not in offered and tools:
            offered.append(tools)
    row = {key: value for key, value in sample.items() if key not in ("events", "attachments", "output")}
    row["messages"] = _resolved(sample["messages"], attachments)
    if len(offered) == 1:
        row.setdefault("tools", [_definition(tool) for tool in _resolved(offered[0], attachments)])
    elif offered:
        row["tools_that_changed_between_turns"] = offered  # unread, and so refused by this name
    return row


def _definition(tool: Any) -> Any:
    if not isinstance(tool, dict):
        return tool
    return as_function(without_nulls({key: tool.get(key) for key in ("name", "description", "parameters")}))


def _resolved(value: Any, attachments: dict[str, Any]) -> Any:
    """A log stores long texts once, and refers to them by hash."""
    if isinstance(value, dict):
        return {key: _resolved(entry, attachments) for key, entry in value.items()}
    if isinstance(value, list):
        return [_resolved(entry, attachments) for entry in value]
    if not (isinstance(value, str) and value.startswith(_ATTACHMENT)):
        return value
    if (name := value.removeprefix(_ATTACHMENT)) not in attachments:
        raise ValueError(f"its `attachments` lack {name[:64]!r}; export the log again, with attachments resolved")
    return attachments[name]
