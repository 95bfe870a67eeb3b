"""Telling an analysis's output by its contents where no report lists it: 0.2.0 wrote it, or its report is gone."""

import html
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..stats.weighting import effective_share
from .feedback.weights_findings import dataset_card
from .results import to_json
from .tables import read_table

_PAGE_END = "Written by rungway.</footer>\n</main>\n</body>\n</html>"


def recognised_output(folder: Path) -> dict[str, bool]:
    """Each file that looks like output, and whether it surely is."""
    with suppress(FileNotFoundError, IsADirectoryError, ValueError, LookupError, TypeError, AttributeError):
        if results := _results(folder):
            return {"results.json": True, **dict(_other_files(folder, results))}
    return {}


def _results(folder: Path) -> dict[str, Any] | None:
    text = (folder / "results.json").read_bytes().decode()
    results = json.loads(text)
    keys = results.keys()
    of_an_analysis = {"findings", "notes", "plan"} <= keys and not {"model", "dataset_digest"} & keys
    return results if of_an_analysis and text == to_json(results) else None


def _other_files(folder: Path, results: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    if (report := folder / "report.html").exists():
        page = html.unescape(report.read_bytes().decode())
        yield report.name, page.endswith(_PAGE_END) and all(f"<li>{line}</li>" in page for line in results["findings"])
    weightings = results.get("weightings", [])
    if _starts(sessions := folder / "sessions.csv", b"person,arm,session,"):
        yield sessions.name, False
    if _starts(card := folder / "dataset-card.md", b"## Rater conditions and label weights\n"):
        carded = results | {"notes": [note for note in results["notes"] if not note.startswith("weights.csv")]}
        yield card.name, card.read_bytes() in [dataset_card(carded, row["name"], []).encode() for row in weightings]
    if _starts(export := folder / "weights.csv", b"label_id,weight\n"):
        yield export.name, bool(weightings) and _is_export(export, results)


def _starts(path: Path, start: bytes) -> bool:
    return path.is_file() and path.read_bytes().startswith(start)


def _is_export(path: Path, results: dict[str, Any]) -> bool:
    """Whether it has as many weights as the audit, and the very effective sample of one of its weightings."""
    weights = read_table(path, ["label_id", "weight"]).numbers("weight")
    share = float(effective_share(weights))
    return len(weights) == results["n"] and any(math.isclose(share, row["ess"]) for row in results["weightings"])
