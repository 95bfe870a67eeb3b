"""A capture's first plan, and what has changed in its plan or its data since there were results to see."""

import datetime
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...cluster.folder import Folder
from ...cluster.messages import listed
from ...cluster.receipts import listed_receipts
from ...cluster.storage import record
from ..analyses.ladder.plan import LadderPlan

HISTORY = "job/plan.json"  # sweep.json holds the same, so that either mends the other
DESIGN = ("plan", "rungs", "corpora", "directions")
SEEN = ("activations", "float32", "samples")  # the units whose output shows a result
LOST = "the record of the earlier plan was lost, so what changed is not known"
PLAN_WORDS = {
    "degraded": "the rungs declared degraded",
    "families": "the families",
    "pairs": "the pairs",
    "rungs": "the rungs of the analysis",
    "seed": "the seed",
    "trend_families": "the families of trends",
    "trend_rungs": "the rungs of the trends",
}


def has_results(folder: Folder) -> bool:
    """Whether anything is stored from which a result could have been seen."""
    begun = any(True for prefix in SEEN for _ in listed_receipts(folder.store, prefix))
    return begun or folder.store.holds("results.json")


def stored_history(folder: Folder) -> dict[str, Any] | None:
    """The latest design, with `first_plan` and `amendments`. An earlier release stored only its sweep.json."""
    if history := folder.store.get_record(HISTORY):
        return history
    if folder.published_damage("sweep"):
        return None
    return _history(with_first_plan(json.loads(folder.read("sweep.json"))))


def with_first_plan(metadata: dict[str, Any]) -> dict[str, Any]:
    return {"first_plan": metadata["plan"], "amendments": []} | metadata


def amended(metadata: dict[str, Any], before: Mapping[str, Any] | None, seen: bool) -> dict[str, Any]:
    """The description with its history. `seen` is whether the folder had results when this run began."""
    if not seen and not (before and before["amendments"]):
        return with_first_plan(metadata)
    found = list(changes(before, metadata)) if before else [LOST]
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    amendments = [*(before["amendments"] if before else []), *([{"date": today, "changes": found}] if found else [])]
    return {"first_plan": before and before["first_plan"], "amendments": amendments} | metadata


def before_replies(metadata: dict[str, Any], awaited: Iterable[str]) -> dict[str, Any]:
    """The first design of a run whose corpora of these names have yet to be generated."""
    return with_first_plan(metadata | {"corpora": metadata["corpora"] | {name: {"digest": None} for name in awaited}})


def history_file(metadata: Mapping[str, Any]) -> dict[str, bytes]:
    return {HISTORY: record(_history(metadata))}


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """A clause for each difference between two designs."""
    for key, noun in (("corpora", "corpus"), ("rungs", "rung"), ("directions", "direction")):
        yield from _added_and_removed(list(before[key]), list(after[key]), noun, key)
    for name, corpus in after["corpora"].items():
        if before["corpora"].get(name, corpus)["digest"] not in (corpus["digest"], None):
            yield f"the corpus {name} was replaced"
    if after["outputs"] != before.get("outputs", False) and after["plan"].get("endpoints"):
        yield f"`outputs`, which decides what is degraded, was turned {'on' if after['outputs'] else 'off'}"
    old, new = (LadderPlan.model_validate(design["plan"]).model_dump() for design in (before, after))
    old_endpoints = old.pop("endpoints")
    new_endpoints = new.pop("endpoints")
    yield from _added_and_removed(list(old_endpoints), list(new_endpoints), "endpoint", "endpoints")
    for name in (name for name in new_endpoints if name in old_endpoints):
        for key, value in new_endpoints[name].items():
            yield from _changed(f"`{key}` of the endpoint {name}", old_endpoints[name].get(key), value)
    kept = before["rungs"].keys() & after["rungs"].keys()
    same_order = [rung for rung in old["rungs"] if rung in kept] == [rung for rung in new["rungs"] if rung in kept]
    if same_order and old["rungs"][0] == new["rungs"][0]:  # the rungs that came and went are named already
        del old["rungs"], new["rungs"]
    for key in {**old, **new}:
        yield from _changed(PLAN_WORDS.get(key, key), old.get(key), new.get(key))


def _history(metadata: Mapping[str, Any]) -> dict[str, Any]:
    history = {key: metadata[key] for key in (*DESIGN, "first_plan", "amendments")}
    history["outputs"] = metadata.get("outputs", False)
    return history | {"corpora": {name: {"digest": x["digest"]} for name, x in metadata["corpora"].items()}}


def _added_and_removed(before: Sequence[str], after: Sequence[str], noun: str, plural: str) -> Iterator[str]:
    for names, others, verb in ((after, before, "added"), (before, after, "removed")):
        only = [name for name in names if name not in others]
        if len(only) == 1:
            yield f"the {noun} {only[0]} was {verb}"
        elif only:
            yield f"the {plural} {listed(only)} were {verb}"


def _changed(what: str, before: Any, after: Any) -> Iterator[str]:
    if _spelled(before) != _spelled(after):
        yield f"{what} changed from {_spelled(before)} to {_spelled(after)}"


def _spelled(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spelled, value))}]" if value else "none"
    if isinstance(value, bool):
        return str(value).lower()
    return "not set" if value is None else str(value)
