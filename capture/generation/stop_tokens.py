"""All that generation takes from a checkpoint's own settings."""

import json
from pathlib import Path

from ..errors import Unusable


def checkpoint_stops(folder: Path) -> list[int]:
    """The tokens that end a reply, by generation_config.json or else by config.json."""
    for path in (folder / "generation_config.json", folder / "config.json"):
        if path.is_file():
            try:
                named = json.loads(path.read_bytes()).get("eos_token_id")
            except ValueError as error:
                raise Unusable(f"{path} is not valid JSON ({error}); restore it") from None
            return [token for token in (named if isinstance(named, list) else [named]) if token is not None]
    return []
