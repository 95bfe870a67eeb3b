"""Protobuf messages from a table of their fields, so that the published formats need no compiled schema."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, text_format

from ...cluster.errors import InputError
from ...cluster.messages import hint
from ..inputs.files import read_bytes

MAX_TEXT_BYTES = 10_000_000

Schema = Mapping[str, str]
"""Each message's fields, numbered from 1, as `name` (a string) or `name:type`. A `*` before one repeats it.

The type `Word` is an enum, of whatever names a text file uses.
"""

_Field = descriptor_pb2.FieldDescriptorProto


def message_class(schema: Schema, name: str, syntax: str = "proto3", words: Iterable[str] = ()) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="release.proto", syntax=syntax)
    # Far from the authors' numbers, which we do not know, so that a number in place of a name is refused
    values = [{"name": word, "number": number} for number, word in enumerate(words, start=2**30)]
    if values:
        file.enum_type.add(name="Word", value=values)
    for title, fields in schema.items():
        message = file.message_type.add(name=title)
        for number, text in enumerate(fields.split(), start=1):
            key, _, kind = text.removeprefix("*").partition(":")
            field = message.field.add(name=key, number=number)
            field.label = _Field.LABEL_REPEATED if text.startswith("*") else _Field.LABEL_OPTIONAL
            if kind in schema or kind == "Word":
                field.type = _Field.TYPE_MESSAGE if kind in schema else _Field.TYPE_ENUM
                field.type_name = f".{kind}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{kind.upper() or 'STRING'}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def read_text_protobuf(path: Path, schema: Schema, name: str) -> dict[str, Any]:
    """The fields that the file sets."""
    try:
        text = read_bytes(path, MAX_TEXT_BYTES).decode("utf-8-sig")
        words = {"UNSPECIFIED", *re.findall(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b", text, re.ASCII)}
        message = text_format.Parse(text, message_class(schema, name, "proto2", sorted(words))())
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except text_format.ParseError as error:
        place = f"{path}, line {error.GetLine()}" if error.GetLine() else path
        problem = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error))[:300].rstrip(".")
        fix = f"correct it to be a {name} in protobuf's text format"
        if unknown := re.fullmatch(r'Message type "(\w+)" has no field named "(.*)"', problem):
            fix = hint(unknown[2], re.findall(r"(?<![:\w])\w+", schema[unknown[1]]))
        raise InputError(f"{place}: {problem}; {fix}") from None
    return json_format.MessageToDict(message, preserving_proto_field_name=True)
