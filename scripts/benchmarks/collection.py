"""How long an answer takes to be saved and followed by its next page, while 100 people take a flip test at once.

The participants run on the same machine, and the server is killed and restarted twice. A form that met the outage is
not timed. People who never pause only queue behind each other, so that row has no target.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from ... import jobs
from .participants import StudyServer, simulated_participants, take_part_at_once
from .rows import BenchmarkRow, within

PEOPLE = 100
LIMIT = 100  # milliseconds


def saving(think_seconds: float, folder: Path) -> Iterator[BenchmarkRow]:
    jobs.init("collect", folder)
    config = folder / "config.yaml"
    changes = {"people": PEOPLE, "control": 0, "days_between": 0}
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | changes))
    people = simulated_participants(folder / "bank.csv", PEOPLE, 0, think_seconds)
    with StudyServer("serve", config, "--out", folder / "study") as server:
        asyncio.run(take_part_at_once(server, people, kills=2))
    milliseconds = 1000 * np.concatenate([person.latencies for person in people])
    pace = f"an answer every {think_seconds:g} s" if think_seconds else "no pause between answers"
    work = f"{PEOPLE} people with {pace}: median and 99th percentile of {len(milliseconds):,}"
    row = within(work, np.percentile(milliseconds, [50, 99]).tolist(), LIMIT, "ms")
    yield row if think_seconds else replace(row, target=None)


PARTS = {"fast-readers": partial(saving, 0.5), "no-pause": partial(saving, 0)}
