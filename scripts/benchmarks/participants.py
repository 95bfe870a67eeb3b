"""Simulated participants, who take a served flip test through its pages as a browser would."""

import asyncio
import html
import re
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import aiohttp
import numpy as np
import pandas as pd

from .measuring import rungway

RETRY_SECONDS = 0.5


class StudyServer:
    """`rungway collect serve` in a process of its own. It keeps its port when it is started again."""

    def __init__(self, *arguments: object) -> None:
        self._arguments = list(map(str, arguments))
        self.port = 0
        self.printed = ""

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self.kill()

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        command = rungway("collect", *self._arguments, "--port", str(self.port))
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert self.process.stdout
        first = self.process.stdout.readline()
        if not (found := re.search(r"http://127.0.0.1:(\d+)", first)):
            raise RuntimeError(first + self.process.communicate()[0])
        self.port = int(found[1])
        self.printed += first

    def kill(self) -> None:
        if self.process.stdout and not self.process.stdout.closed:
            self.process.kill()
            with self.process.stdout as output:
                self.printed += output.read()
            self.process.wait()


class Page(NamedTuple):
    text: str

    def find(self, pattern: str) -> str:
        found = re.search(pattern, self.text)
        return html.unescape(found[1]) if found else ""

    @property
    def heading(self) -> str:
        return self.find(r"<h1[^>]*>(?:<label[^>]*>)?([^<]*)")

    @property
    def hidden(self) -> dict[str, str]:
        fields = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', self.text)
        return {name: html.unescape(value) for name, value in fields}

    @property
    def options(self) -> list[str]:
        return list(map(html.unescape, re.findall(r"</kbd> <span>([^<]*)", self.text)))

    @property
    def limit(self) -> float:
        return float(self.find(r'data-limit="([^"]*)') or 0)


ASKED_FOR = re.compile(r"(?:mentions|says) (?:an? |the )?(\w+)")  # the word that a shipped attention check names


@dataclass
class SimulatedParticipant:
    """Chooses the attractor with a chance of `drift` more under pressure, and else mostly the right answer."""

    name: str
    bank: Mapping[str, Any]  # its rows by question
    drift: float
    random: np.random.Generator
    think_seconds: float = 0  # on average
    pseudonym: str = ""
    acknowledged: list[tuple[int, str, str]] = field(default_factory=list)  # the session, the item and the choice
    latencies: list[float] = field(default_factory=list)  # of each form that got through at its first try
    _session: int = 1
    _is_pressured: bool = False

    async def take_part(self, address: str) -> None:
        cookies = aiohttp.CookieJar(unsafe=True)  # else it takes none from an IP address
        async with aiohttp.ClientSession(address, cookie_jar=cookies) as client:
            page = await self._ask(client, f"/?PROLIFIC_PID={self.name}")
            page = await self._ask(client, "/join", page.hidden | {"consent": "yes", "hour": "14"})
            while "step" in page.hidden:
                page = await self._answer(client, page)
            self.pseudonym = (await self._ask(client, "/delete")).find(r'name="who" value="(\w+)')

    async def _answer(self, client: aiohttp.ClientSession, page: Page) -> Page:
        shown = time.perf_counter()
        await asyncio.sleep(self.think_seconds * self.random.uniform(0.5, 1.5))
        form = page.hidden | {"hour": "14", "text": "It seemed right."}
        item = self.bank.get(page.heading)
        if page.options:
            form["choice"] = str(1 + self._choice(page, item))
        form["seconds"] = f"{float(page.find('data-elapsed=.([0-9.]*)')) + time.perf_counter() - shown:.3f}"
        following = await self._ask(client, "/answer", form)
        if item and following.heading not in ("That question was interrupted", "Time ran out"):
            chose_attractor = page.options[int(form["choice"]) - 1] == item["attractor_answer"]
            self.acknowledged.append((self._session, item["item"], "attractor" if chose_attractor else "other"))
        if page.heading in ("Choose quickly", "Take your time"):
            self._is_pressured = page.heading == "Choose quickly"
        self._session += page.heading == "You have finished the first session"
        return following

    def _choice(self, page: Page, item: Any) -> int:
        options = page.options
        if item:
            chance = (0.75 if item["attractor_correct"] else 0.25) + self.drift * self._is_pressured
            return options.index(item["attractor_answer" if self.random.random() < chance else "other_answer"])
        if page.heading.startswith("How rushed did"):
            return 3 if self._is_pressured else 0
        asked_for = ASKED_FOR.search(page.heading)
        return [asked_for[1] in option for option in options].index(True) if asked_for else 0

    async def _ask(self, client: aiohttp.ClientSession, path: str, form: dict[str, str] | None = None) -> Page:
        again = {}
        while True:
            began = time.perf_counter()
            try:
                async with client.request("POST" if form else "GET", path, data=form and form | again) as response:
                    text = await response.text()
            except aiohttp.ClientError:
                again = {"resent": "1"}
                await asyncio.sleep(RETRY_SECONDS)
                continue
            response.raise_for_status()
            if path == "/answer" and not again:
                self.latencies.append(time.perf_counter() - began)
            return Page(text)


def simulated_participants(bank: Path, count: int, drift: float, think_seconds: float) -> list[SimulatedParticipant]:
    rows = {row["question"]: row for row in pd.read_csv(bank).to_dict("records")}
    return [
        SimulatedParticipant(f"person{number}", rows, drift, random, think_seconds)
        for number, random in enumerate(np.random.default_rng(0).spawn(count))
    ]


async def take_part_at_once(server: StudyServer, people: list[SimulatedParticipant], kills: int = 0) -> None:
    """The server is killed and restarted at even shares of the answers."""
    everybody = asyncio.gather(*(person.take_part(server.address) for person in people))
    planned = 2 * len(people) * len(people[0].bank)
    for kill in range(1, kills + 1):
        while not everybody.done() and sum(len(x.acknowledged) for x in people) < planned * kill / (kills + 1):
            await asyncio.sleep(0.01)
        server.kill()
        await asyncio.to_thread(server.start)
    await everybody
