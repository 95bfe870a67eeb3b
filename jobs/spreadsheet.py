"""CSV files that are safe to open in a spreadsheet. `tables.read_table` undoes the guard."""

import pandas as pd


def csv_text(frame: pd.DataFrame) -> str:
    """The frame as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""
    guarded = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        guarded[name] = frame[name].astype(str).str.replace(r"^([=+\-@])", r"'\1", regex=True)
    return guarded.to_csv(index=False, lineterminator="\n")
