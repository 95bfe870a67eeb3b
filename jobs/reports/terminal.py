"""A result's findings and notes, as lines for a terminal."""

import shutil
import sys
import textwrap
from collections.abc import Mapping
from typing import Any

from ...cluster.messages import harmless as harmless

WIDEST = 110


def finding_lines(results: Mapping[str, Any]) -> list[str]:
    """They are wrapped for a person, and left whole in a pipe or a log."""
    lines = [*(f"- {x}" for x in results["findings"]), *(f"Note: {x}" for x in results["notes"])]
    lines = [line.replace("−", "-") for line in lines]
    if not sys.stdout.isatty():
        return lines
    width = min(shutil.get_terminal_size().columns, WIDEST)
    return [textwrap.fill(line, width, subsequent_indent="  ", break_on_hyphens=False) for line in lines]
