"""`rungway collect export`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ...cluster.errors import InputError
from ...cluster.messages import counted
from ..analyses.feedback.items import DAYS_APART
from ..reports.result import plain, to_csv
from .export_files import note_exports, require_replaceable, write_exports
from .folder import stored_study
from .protocol import FlipProtocol
from .sample_size import SampleStatus, analysable_drifts, sample_status
from .tables import CollectedTables, log_table, read_tables


def export_collection(out: str | Path, *, unblind: bool = False) -> dict[str, Any]:
    """Write answers.csv for `analyze flip`, conditions.jsonl and the other tables into a served study's folder.

    Every export is logged. One before the planned number of people has finished needs `unblind`.
    """
    folder = Path(out)
    with stored_study(folder) as (database, protocol):
        require_replaceable(database, folder)
        tables = read_tables(database, protocol)
        status = sample_status(database, tables, protocol.analysis)
        standing = _standing(status, protocol)
        if not status.is_reached and not unblind:
            raise InputError(
                f"{out}: {standing}, and a look at the choices now could bias when the study stops. "
                "Wait, or add --unblind, which is logged"
            )
        if tables.answers.empty:
            raise InputError(f"{out}: nobody has answered an item yet")
        people = tables.participants()
        is_second_look = database.fact("exported_answers") not in (None, len(tables.answers))
        texts = {
            "answers.csv": to_csv(tables.answers),
            "conditions.jsonl": tables.conditions(),
            "participants.csv": to_csv(people),
            "reasons.csv": to_csv(tables.reasons()),
            "plan.yaml": yaml.safe_dump(protocol.analysis.model_dump(exclude={"columns"})),
        }
        with database.transaction():
            event = "export" if status.is_reached else "unblinded export"
            database.log(event, f"{counted(len(tables.answers), 'answer')}; {standing}")
            files = {name: text.encode() for name, text in (texts | {"log.csv": to_csv(log_table(database))}).items()}
            note_exports(database, files)
            database.set_fact("exported_answers", len(tables.answers))
        with database.transaction():  # which a deletion waits for, so that it finds the files
            present = {row["pseudonym"] for row in database.execute("SELECT pseudonym FROM participants")}
            if not present.issuperset(people["person"]):
                raise InputError(f"{out}: somebody's records were deleted during the export; run it again")
            write_exports(folder, files)
    answers = len(tables.answers)
    interrupted = sum(row.interrupted for row in tables.progress)
    written = f"Wrote {counted(answers, 'answer')} from {counted(len({*tables.answers['person']}), 'person', 'people')}"
    return plain(
        {
            "answers": answers,
            "interrupted": interrupted,
            "analysable": status.analysable,
            "sample_size": status.decision and status.decision["sample_size"],
            "unblinded": not status.is_reached,
            "files": [str(folder / name) for name in files],
            "findings": [f"{written} to {folder / 'answers.csv'}; {standing}."],
            "notes": [*_sample_notes(protocol, tables, status, is_second_look), *_notes(protocol, tables, interrupted)],
        }
    )


def _standing(status: SampleStatus, protocol: FlipProtocol) -> str:
    finished = f"{counted(status.analysable, 'analysable person has', 'analysable people have')} finished"
    if status.decision:
        return f"{finished}, of a planned {status.decision['sample_size']}"
    return f"{finished}, and the planned number is set at {protocol.analysis.pilot_people}"


def _sample_notes(
    protocol: FlipProtocol, tables: CollectedTables, status: SampleStatus, is_second_look: bool
) -> Iterator[str]:
    analysed = len(analysable_drifts(tables.answers, [row.pseudonym for row in tables.progress], protocol.analysis))
    if analysed != status.analysable:
        used = counted(analysed, "person", "people")
        yield f"`analyze flip` will use {used}, since it keeps those who have not finished if they have enough items."
    if is_second_look:
        yield "The data have changed since an earlier export. If you looked at that one, report both looks."


def _notes(protocol: FlipProtocol, tables: CollectedTables, interrupted: int) -> list[str]:
    notes = []
    early = int((tables.days_between < DAYS_APART).sum())
    if interrupted:
        notes.append(f"Left out: {counted(interrupted, 'item')} that an outage interrupted.")
    if early:
        people = counted(early, "person", "people")
        notes.append(f"{people} had under {DAYS_APART} days between sessions. Remembered answers shrink a drift.")
    notes += protocol.cautions
    return notes
