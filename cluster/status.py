"""Progress, read from storage alone."""

import time
from collections import Counter
from typing import Any

from .folder import PROGRESS, Folder
from .lock import holder
from .receipts import listed_receipts

SUBMIT_SECONDS = 90  # that a submitter waits for the status to show a run's workers


def read_status(folder: Folder) -> dict[str, Any]:
    """The state of the latest run and of each of its units and workers, its rate, and the time left at that rate."""
    kind = folder.require_run()
    progress = folder.store.get_record(PROGRESS) or {"units": {}, "started": 0, "ended": None, "error": None}
    driver = holder(folder.store)
    live = driver is not None
    done = Counter()
    recent = 0
    first = float("inf")
    for name, number, modified in listed_receipts(folder.store):
        if (unit := progress["units"].get(name)) and number < unit["total"]:
            done[name] += 1
            if modified >= progress["started"] and unit["on_workers"]:
                recent = recent + 1
                first = min(first, modified)
    units = [
        {
            "name": name,
            "done": done[name],
            "total": unit["total"],
            "state": _unit_state(done[name], unit["total"], unit["error"], live),
            "error": unit["error"],
        }
        for name, unit in progress["units"].items()
    ]
    left = sum(unit["total"] - unit["done"] for unit in units if not unit["error"])
    # Timed from the first receipt, so that starting Ray and loading a model do not count against the rate.
    rate = (recent - 1) / max(time.time() - first, 1e-3) if live and recent > 1 else None
    if live:
        state = "running"
    elif progress["error"] or any(x["error"] and not x.get("optional") for x in progress["units"].values()):
        state = "failed"
    else:
        state = "complete" if progress["ended"] and not left else "interrupted"
    return {
        "state": state,
        "kind": kind,
        "error": progress["error"],
        "notice": progress.get("notice") if live else None,
        "submission": progress.get("submission"),
        "placement": progress.get("placement"),
        "workers": driver.get("workers", []) if driver else [],
        "shards_per_second": rate,
        "seconds_left": left / rate if rate else None,
        "units": units,
    }


def _unit_state(done: int, total: int, error: str | None, live: bool) -> str:
    if error:
        return "failed"
    if done == total:
        return "complete"
    if live:
        return "running" if done else "waiting"
    return "interrupted"
