"""A run's own freeze and its amendments: kept in the run folder, and checked against the config before any work."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.job import Job
from ...cluster.storage import digest
from ...cluster.units import Output, Unit
from ..stages.format1_keys import stable_key
from ..stages.identity_keys import wording
from .design import is_entry
from .freeze import DIRECTIONS_FILE, MANIFEST, PROBES_FILE, Freeze
from .preset import with_design_terms
from .spec import Amendment

SHOWN, SPARE = "freeze", "job/freeze"  # a freeze cannot be made again, so a spare stands in for one that is lost


def stored_freeze(folder: Folder) -> dict[str, bytes] | None:
    """The files of the run's freeze. An edited one is refused, and a missing one is taken from its spare."""
    store = folder.store
    checksums = folder.published(SHOWN)
    files = {}
    if checksums is None and not store.holds(SHOWN):  # the spare is whole before any of this is written
        return None
    for name in (DIRECTIONS_FILE, PROBES_FILE, MANIFEST):
        shown, spare = (store.get(f"{copy}/{name}") for copy in (SHOWN, SPARE))
        frozen = checksums[f"{SHOWN}/{name}"] if checksums else digest(spare or b"")
        files[name] = spare if shown is None else shown
        if digest(files[name] or b"") != frozen:
            fix = "delete it to have it restored" if digest(spare or b"") == frozen else "restore it from a backup"
            raise InputError(f"{store}/{SHOWN}/{name} has changed since it was frozen; {fix}")
    return files


def stored_amendments(folder: Folder) -> list[dict[str, Any]]:
    return [dict(unit.about) for unit in folder.units("amendments/")]


def worded(amendment: Mapping[str, Any]) -> dict[str, Any]:
    """With each term in the words that a report shows."""
    return {**amendment, "changes": [x | {"term": wording(stable_key(x["term"]))} for x in amendment["changes"]]}


def new_amendments(
    config: Path,
    frozen: Freeze,
    recorded: Sequence[Mapping[str, Any]],
    terms: Mapping[str, Any],
    listed: Sequence[Amendment],
) -> list[dict[str, Any]]:
    """The config's amendments that are not yet recorded. The last of them answers for all that has changed."""
    amended = {stable_key(x["term"]): x["after"] for amendment in recorded for x in amendment["changes"]}
    dimension = {**terms, **frozen.terms, **amended}["rules.dimension"]
    current = with_design_terms(frozen.terms, dimension) | amended
    changes = [
        {"term": term, "before": current.get(term), "after": value}
        for term, value in terms.items()
        if (term in current or is_entry(term)) and current.get(term) != value
    ]
    known = {(amendment["date"], amendment["reason"]) for amendment in recorded}
    stated = dict.fromkeys((amendment.date.isoformat(), amendment.reason) for amendment in listed)
    fresh = [{"date": date, "reason": reason, "changes": []} for date, reason in stated if (date, reason) not in known]
    if changes and not fresh:
        raise InputError(
            f"{config}: the study was frozen on {frozen.frozen_at}, and this has changed since: "
            f"{'; '.join(wording(change['term']) for change in changes)}. "
            "Restore it, or add an entry with a `date` and a `reason` to `amendments`"
        )
    if changes:
        if fresh[-1]["date"] < frozen.frozen_at:
            raise InputError(f"{config}: amendments: {fresh[-1]['date']} is before the freeze of {frozen.frozen_at}")
        fresh[-1]["changes"] = changes
    return fresh


class FreezeStore:
    """Creating one refuses a config that departs from the freeze without an amendment, and writes nothing."""

    def __init__(
        self, config: Path, job: Job, given: Freeze | None, terms: Mapping[str, Any], listed: Sequence[Amendment]
    ) -> None:
        self._config = config
        self._job = job
        self._terms = terms
        self._listed = listed
        self._files = stored_freeze(job)
        # What a given freeze leaves open is fixed from this run's start.
        adopted = given and replace(given, layers=[given.layer], terms={**terms, **given.terms})
        self.freeze = Freeze.of(self._files) if self._files else adopted
        if self.freeze and self.freeze.source != (given and given.source):
            raise InputError(
                f"{config}: freeze: {job.store} began under another freeze; restore it, or choose another --out"
            )
        self.amendments = stored_amendments(job)
        self._fresh = new_amendments(config, self.freeze, self.amendments, terms, listed) if self.freeze else []

    @property
    def amended(self) -> bool:
        return any(amendment["changes"] for amendment in (*self.amendments, *self._fresh))

    def keep(self, freeze: Freeze, quantized_data: bool) -> None:
        """Store the freeze and the new amendments, and mend what is missing of either."""
        job = self._job
        files = self._files or freeze.files
        job.publish("spare-freeze", {f"{SPARE}/{name}": data for name, data in files.items()})
        job.publish(SHOWN, {f"{SHOWN}/{name}": data for name, data in files.items()})
        stamp = {"recorded_at": datetime.date.today().isoformat(), "after_quantized_data": quantized_data}
        fresh = new_amendments(self._config, freeze, self.amendments, self._terms, self._listed)
        self.freeze = freeze
        self.amendments = [*self.amendments, *(amendment | stamp for amendment in fresh)]
        for number, amendment in enumerate(self.amendments):
            job.keep(Unit(f"amendments/{number:04}", amendment, 1, 1, about=amendment), lambda _: Output({}))
