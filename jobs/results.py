"""Results as strict JSON, and the folder that an analysis writes."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..cluster.errors import InputError

if TYPE_CHECKING:
    import pandas


def plain(value: Any) -> Any:
    """`value` with NumPy's types as Python's, and NaN and infinity as None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(results: Mapping[str, Any]) -> str:
    return json.dumps(results, indent=2, allow_nan=False) + "\n"


def to_csv(table: "pandas.DataFrame") -> str:
    """CSV in which text stays text: an apostrophe goes before whatever a spreadsheet would run as a formula."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    guarded = {name: texts[name].astype(str).str.replace(r"^([=+\-@])", r"'\1", regex=True) for name in texts}
    return table.assign(**guarded).to_csv(index=False, lineterminator="\n")


def write_files(folder: Path, files: Mapping[str, str], *, inputs: tuple[Path | None, ...] = ()) -> None:
    """Write each text under its name, never over one of the `inputs`."""
    for name in files:
        if (folder / name).resolve() in [path.resolve() for path in inputs if path]:
            raise InputError(f"{folder / name}: this input would be overwritten; choose another folder for --out")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror}; choose another folder for --out") from None
