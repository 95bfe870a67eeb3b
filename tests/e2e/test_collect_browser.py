"""A flip test in Chromium. A picture of each kind of screen is left in the test's temporary folder."""

import re
import shutil

import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from flip_study import ITEMS, bank, edit_config, served, token, write_study
from playwright.sync_api import sync_playwright

from rungway import jobs
from rungway.scripts.benchmarks.participants import ASKED_FOR, StudyServer

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
LAPTOP = {"viewport": {"width": 1280, "height": 720}}
MARKUP = '=1+1 <img src=x onerror="document.title=1">'
PAUSES = ("Time ran out", "That question was interrupted")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[only_loopback])


class Person:
    """Taps on a phone, and on a laptop uses the keyboard alone."""

    def __init__(self, browser, device, folder):
        self.context = browser.new_context(**device)
        self.page = self.context.new_page()
        self.is_phone = device is PHONE
        self.folder = folder
        self.seen, self.hosts, self.errors = set(), set(), []
        self.page.on("request", lambda request: self.hosts.add(request.url.split("/")[2]))
        self.page.on("pageerror", self.errors.append)

    @property
    def heading(self):
        return self.page.inner_text("h1")

    def has(self, selector):
        return bool(self.page.locator(selector).count())

    def look(self, name):
        if name not in self.seen:
            self.seen.add(name)
            self.page.screenshot(path=self.folder / f"{len(self.seen):02}-{name}.png", full_page=True)
            assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
            found = Axe().run(self.page)
            assert not found.violations_count, f"{name}: {found.generate_report()}"

    def use(self, selector):
        if self.is_phone:
            self.page.locator(selector).first.tap()
            return
        for _ in range(30):
            if self.page.locator(selector).first.evaluate("element => element === document.activeElement"):
                break
            self.page.keyboard.press("Tab")
        self.page.keyboard.press("Enter")

    def go_on(self, act):
        """Once the page has settled. Taps that come sooner would count as a double click."""
        self.page.wait_for_timeout(max(0, (620 if self.is_phone else 320) - self.page.evaluate("shownMs()")))
        old = self.page.query_selector("#page")
        act()
        old.wait_for_element_state("hidden")

    def follow(self, selector):
        with self.page.expect_navigation():
            self.use(selector)

    def choose(self, number, text=None):
        def act():
            if self.is_phone:
                self.page.locator(".answer").nth(number).tap()
            else:
                self.page.keyboard.press(str(number + 1))
            if text:
                self.page.fill("#text", text)
                self.use(".actions button")

        self.go_on(act)

    def step(self):
        """Answers the page as an attentive person would, always taking the first of an item's answers."""
        heading = self.heading
        options = self.page.locator(".answer span").all_inner_texts()
        if self.has("#timer") or self.has(".answers:not(.stacked)"):
            asked = ASKED_FOR.search(heading)
            number = [asked[1] in option for option in options].index(True) if asked else 0
            if not self.has("#timer"):
                self.look("reason" if self.has("textarea") else "item")
            self.choose(number, MARKUP if self.has("textarea") else None)
            return
        self.look(re.sub(r"\W+", "-", heading)[:40])
        if options:
            self.choose(0)
            return
        if self.has(".digits"):
            self.digits = self.page.inner_text(".digits").replace(" ", "")
        if self.has("#text"):
            self.page.fill("#text", self.digits if self.has("input#text") else MARKUP)
        self.go_on(lambda: self.use(".actions button"))


def click_twice_slowly(person):
    """The page's clock is held, so that the second click comes 400 ms after the display on any machine."""
    page = person.page
    page.evaluate("() => { performance.now = () => shownAt + 400 }")
    old = page.query_selector("#page")
    page.locator(".answer").first.dispatch_event("click", {"detail": 2})
    assert page.evaluate("old => old.isConnected && !sending", old)
    page.evaluate("delete performance.now")


def take_session(person, items, mishaps):
    """The choices that were taken without a pause after them. Each mishap befalls the next item that it suits."""
    given = {}
    while person.has("form[data-step]") and person.heading != "You have finished the first session":
        question = person.heading
        if question not in items.index:
            person.step()
            continue
        kind = "timed" if person.has("#timer") else "reason" if person.has("textarea") else "plain"
        if mishaps.get(kind) and (outcome := mishaps[kind].pop(0)(person)):
            given[items.loc[question, "item"]] = outcome
            continue
        first = person.page.inner_text(".answer span")
        person.step()
        choice = "attractor" if first == items.loc[question, "attractor_answer"] else "other"
        given[items.loc[question, "item"]] = "timeout" if person.heading == PAUSES[0] else choice
    return given


def reload_and_run_out_of_time(person):
    page, question = person.page, person.heading
    assert page.locator(".answer").last.bounding_box()["y"] < page.viewport_size["height"] - 80
    page.wait_for_timeout(1000)
    page.reload()
    if person.heading == question:  # unless this machine is so busy that the time is over
        assert float(page.get_attribute("form", "data-elapsed")) >= 1
        person.look("timed")
    page.wait_for_selector(f"text={PAUSES[0]}")
    return "timeout"


def reload_while_typing(person):
    question = person.heading
    person.page.fill("#text", "half a thought")
    person.page.wait_for_timeout(500)
    person.page.reload()
    assert float(person.page.get_attribute("form", "data-elapsed")) >= 0.5
    assert (person.heading, person.page.input_value("#text")) == (question, "half a thought")


@pytest.mark.parametrize("device", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_a_participant_goes_through_both_sessions(browser, device, tmp_path):
    write_study(tmp_path, days_between=7, contact="Write to the study's team.")
    items = bank(tmp_path)
    person = Person(browser, device, tmp_path)
    page = person.page

    def lose_the_connection(person):
        """Its answer is sent again, by itself."""
        first = page.inner_text(".answer span")
        choice = "attractor" if first == items.loc[person.heading, "attractor_answer"] else "other"

        def act():
            person.context.set_offline(True)
            page.locator(".answer").first.click()
            page.wait_for_selector("text=The connection is lost")
            page.screenshot(path=tmp_path / "offline.png")
            person.context.set_offline(False)

        person.go_on(act)
        return choice

    mishaps = {
        "timed": [reload_and_run_out_of_time],
        "reason": [reload_while_typing],
        "plain": [click_twice_slowly, lose_the_connection],
    }
    with served(tmp_path) as server:
        link = f"{server.address}/?PROLIFIC_PID=5f3c2a1b"
        page.goto(link)
        person.look("consent")
        person.go_on(lambda: person.use("button[value=yes]"))
        assert "PROLIFIC_PID" not in page.url
        code = page.inner_text(".code")
        given = {1: take_session(person, items, mishaps)}
        person.look("too-early")
        assert "Please come back" in page.inner_text("main")
        assert not person.has("main button")

        server.kill()
        edit_config(tmp_path, days_between=0)
        server.start()
        person.context.clear_cookies()
        page.goto(link)
        person.look("return")
        page.fill("#code", code.lower().replace("-", " "))
        person.follow("main button")
        person.step()
        given[2] = take_session(person, items, mishaps)
        assert person.heading == "You have finished. Thank you."
        person.look("finished")
        person.follow("text=See my answers")
        person.look("records")
        assert MARKUP in page.inner_text("main")

        page.goto(f"{server.address}/researcher")
        person.look("sign-in")
        page.fill("#token", token(tmp_path))
        person.follow("main button")
        person.follow("button[value=flag]")
        person.look("researcher")
        assert MARKUP in page.inner_text(".debrief")
        assert not person.has("img")
        person.follow("button.link")
        person.look("person")

    assert not any(mishaps.values())
    assert (person.errors, person.hosts) == ([], {f"127.0.0.1:{server.port}"})
    jobs.export_collection(tmp_path / "study", unblind=True)
    answers = pd.read_csv(tmp_path / "study/answers.csv")
    assert {n: dict(rows[["item", "choice"]].values) for n, rows in answers.groupby("session")} == given
    assert len(answers) == 2 * ITEMS
    (row,) = pd.read_csv(tmp_path / "study/participants.csv").to_dict("records")
    assert (row["numbers_recalled"], row["failed_checks"], row["suspicious"]) == (2, 0, True)
    assert row["purpose"] == f"'{MARKUP}"


def test_the_demo_shows_the_visitors_own_drift_and_stores_nothing(browser, tmp_path, monkeypatch):
    jobs.init("collect", tmp_path / "example")
    items = bank(tmp_path / "example")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    person = Person(browser, LAPTOP, tmp_path)
    attractors = {True: {}, False: {}}
    with StudyServer("demo") as server:
        person.page.goto(server.address)
        while person.has("form[data-step]"):
            question, is_timed = person.heading, person.has("#timer")
            first = person.page.inner_text(".answer span") if question in items.index else None
            person.step()
            if first and person.heading not in PAUSES:
                attractors[is_timed][question] = first == items.loc[question, "attractor_answer"]
        person.look("result")
    changes = [rushed - attractors[False][question] for question, rushed in attractors[True].items()]
    assert len(attractors[False]) == 12
    assert int(re.search(r"D = (\S+)", person.heading)[1]) == round(100 * sum(changes) / len(changes))
    assert not list((tmp_path / "empty").iterdir())
