"""Example configs and their data. Each folder here is a KIND of `rungway init`."""

from pathlib import Path

EXAMPLES = Path(__file__).parent


def example_names() -> list[str]:
    return sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir() and not path.name.startswith("_"))
