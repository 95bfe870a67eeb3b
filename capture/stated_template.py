"""A model's chat templates as its files state them, for a reader that must do without transformers."""

import json
from contextlib import suppress
from pathlib import Path

from .checkpoints import matching


def stated_template(folder: Path) -> str:
    """All of them, joined. It shows which variables they read, and is not for rendering."""
    if files := matching(folder, ("chat_template.jinja", "additional_chat_templates/*.jinja")):
        return "".join(path.read_text("utf-8", "replace") for path in files)
    for name in ("tokenizer_config.json", "chat_template.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):  # loading the tokenizer will name the fault
            if stated := json.loads((folder / name).read_bytes())["chat_template"]:
                return stated if isinstance(stated, str) else "".join(entry["template"] for entry in stated)
    return ""
