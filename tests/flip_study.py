"""A small flip test to serve, and a visitor who goes through it by HTTP."""

import sqlite3
from contextlib import closing

import httpx2
import pandas as pd
import yaml

from rungway import jobs
from rungway.scripts.benchmarks.participants import ASKED_FOR, Page, StudyServer

ITEMS = 12


def write_study(folder, **changes):
    """The shipped example, with 12 of its items and no wait between the sessions."""
    jobs.init("collect", folder)
    pd.read_csv(folder / "bank.csv").groupby(["style", "attractor_correct"]).head(3).to_csv(
        folder / "bank.csv", index=False
    )
    return edit_config(folder, **{"bank_rules": {"items_per_style": 6}, "days_between": 0, "control": 0} | changes)


def edit_config(folder, **changes):
    config = folder / "config.yaml"
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | changes))
    return config


def served(folder):
    return StudyServer("serve", folder / "config.yaml", "--out", folder / "study")


def token(folder):
    return yaml.safe_load((folder / "study.key").read_text())["token"]


def query(folder, sql, *values):
    with closing(sqlite3.connect(folder / "study/study.sqlite", autocommit=True)) as database:
        return database.execute(sql, values).fetchall()


def bank(folder):
    return pd.read_csv(folder / "bank.csv").set_index("question")


class Visitor:
    def __init__(self, server):
        self.client = httpx2.Client(base_url=server.address, follow_redirects=True, trust_env=False, verify=False)
        self.page = Page("")

    def get(self, path="/", **options):
        return self._keep(self.client.get(path, **options))

    def post(self, path, headers=None, **form):
        return self._keep(self.client.post(path, data=form, headers=headers))

    def join(self, name):
        self.get(params={"PROLIFIC_PID": name})
        self.post("/join", **self.page.hidden | {"consent": "yes", "hour": "22"})
        self.code = self.page.find(r'class="code">([^<]*)')
        return self

    def answer(self, **form):
        """By default the first option, or the one that a check asks for."""
        asked = ASKED_FOR.search(self.page.heading)
        choice = [asked[1] in option for option in self.page.options].index(True) + 1 if asked else 1
        return self.post("/answer", **self.page.hidden | {"hour": "22", "choice": choice, "text": "words"} | form)

    def until(self, reached):
        """A heading, or a test of the page. Without one that is met, it goes to the end."""
        while "step" in self.page.hidden and not (
            reached(self.page) if callable(reached) else self.page.heading == reached
        ):
            self.answer()
        return self.page

    @property
    def pseudonym(self):
        return Page(self.client.get("/delete").text).find(r'name="who" value="(\w+)')

    def _keep(self, response):
        self.status = response.status_code
        self.headers = response.headers
        self.page = Page(response.text)
        return self.page
