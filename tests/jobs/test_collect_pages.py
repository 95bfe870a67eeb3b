"""A served flip test, through HTTP."""

import json
import re
import sqlite3
import time
from contextlib import closing

import pandas as pd
import pytest
from flip_study import Visitor, bank, query, served, token, write_study

from rungway import jobs
from rungway.jobs import InputError
from rungway.scripts.benchmarks.participants import ASKED_FOR

BETWEEN = "You have finished the first session"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_study(folder, completion={"first": "FIRST1", "second": "https://example.org/done?cc=A&x=1"})
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with served(folder) as server:
        yield server
    assert "Traceback" not in server.printed
    assert len(re.findall(r"127\.0\.0\.1|PROLIFIC_PID", server.printed)) == 3  # in the links that it starts with


@pytest.fixture
def visitor(server, request):
    return Visitor(server).join(request.node.name)


@pytest.fixture
def researcher(server, folder):
    researcher = Visitor(server)
    researcher.post("/researcher-sign-in", token=token(folder))
    return researcher


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in (folder / "study").iterdir() if path.is_file())


def at_timed_item(visitor, folder):
    return int(visitor.until(lambda page: page.limit and page.heading in bank(folder).index).hidden["step"])


def step_row(folder, step):
    return query(folder, "SELECT outcome, choice, seconds FROM steps WHERE id = ?", step)[0]


def shown_earlier(folder, step, seconds):
    query(folder, "UPDATE steps SET shown_at = shown_at - ? WHERE id = ?", seconds, step)


def test_declining_stores_nothing(server, folder):
    before = query(folder, "SELECT count(*) FROM enrolled_ids")
    visitor = Visitor(server)
    visitor.get("/?PROLIFIC_PID=declines")
    assert visitor.post("/join", **visitor.page.hidden | {"consent": "no"}).heading == "Thank you for your time"
    assert (query(folder, "SELECT count(*) FROM enrolled_ids"), dict(visitor.client.cookies)) == (before, {})


@pytest.mark.parametrize("link", ["/", "/?PROLIFIC_PID=", "/?PROLIFIC_PID={{%25PROLIFIC_PID%25}}", "/?id=7"])
def test_a_link_without_an_id_cannot_join(server, link):
    assert Visitor(server).get(link).heading == "Please use the link that you were given"


def test_neither_the_id_nor_the_code_nor_the_key_is_stored(server, folder):
    visitor = Visitor(server).join("5f3c2a1b9e8d7c6b5a4f3e2d")
    secrets = ["5f3c2a1b9e8d7c6b5a4f3e2d", visitor.code, *(folder / "study.key").read_text().split()[1::2], "127.0.0.1"]
    assert not [secret for secret in secrets if secret.encode() in stored_bytes(folder)]
    assert (folder / "study.key").stat().st_mode & 0o077 == (folder / "study").stat().st_mode & 0o077 == 0


def test_the_id_alone_only_prevents_a_second_enrolment(server, folder):
    first = Visitor(server)
    form = first.get("/?PROLIFIC_PID=Twice").hidden | {"consent": "yes", "hour": "3"}
    assert first.post("/join", **form).heading == "Your return code"
    count = query(folder, "SELECT count(*) FROM participants")
    other = Visitor(server)
    assert other.get("/?prolific_pid=tWICE%20").heading == "You have joined already"
    assert other.post("/join", **form | {"nonce": "0" * 32}).heading == "You have joined already"
    assert other.post("/return", code="AAAA-AAAA-AAAA-AAAA").heading == "Welcome back"
    assert (other.status, dict(other.client.cookies)) == (403, {})
    # The very same form is one whose reply was lost.
    assert Visitor(server).post("/join", **form).find('class="code">([^<]*)') == first.page.find('class="code">([^<]*)')
    assert query(folder, "SELECT count(*) FROM participants") == count


def test_one_participant_cannot_read_or_change_anothers(server, folder, visitor):
    other = Visitor(server).join("somebody else")
    step = visitor.until("How alert do you feel right now?").hidden["step"]
    assert other.post("/answer", step=step, hour=1, choice=5).heading == "Your return code"
    assert other.post("/delete", who=visitor.pseudonym).heading == "Delete your records?"
    assert other.post("/stop", who=visitor.pseudonym).heading == "Stop taking part?"
    assert other.post("/researcher-person", who=visitor.pseudonym, action="new-code").heading == "The researcher's page"
    assert step_row(folder, step) == (None, None, None)
    assert visitor.get().hidden["step"] == step
    assert visitor.get("/?PROLIFIC_PID=next at this computer").heading == "Would you like to take part?"
    assert visitor.get().heading == "Please use the link that you were given"
    other.post("/leave")
    assert other.get().heading == "Please use the link that you were given"


def test_a_second_tab_and_a_repeated_form_repeat_nothing(folder, visitor):
    old = visitor.until("How alert do you feel right now?")
    following = visitor.answer(choice=4)
    visitor.page = old
    assert visitor.answer(choice=2).hidden == following.hidden
    assert step_row(folder, old.hidden["step"])[:2] == ("answered", 4)


@pytest.mark.parametrize(
    ("waited", "form", "outcome"),
    [
        (1, {"seconds": 0.9}, "answered"),
        (5.5, {"seconds": 4.9}, "answered"),
        (5.2, {"seconds": 5.1}, "timeout"),
        (5.2, {"seconds": 5.0, "choice": ""}, "timeout"),
        (4, {"seconds": 1, "resent": 1}, "answered"),
        (20, {"seconds": 1}, "interrupted"),
        (20, {"seconds": 6, "resent": 1}, "timeout"),
        (20, {"seconds": 30}, "timeout"),
        (20, {}, "timeout"),
    ],
)
def test_both_clocks_decide_a_timed_answer(folder, visitor, waited, form, outcome):
    step = at_timed_item(visitor, folder)
    assert visitor.page.limit == 5
    shown_earlier(folder, step, waited)
    following = visitor.answer(**form)
    assert step_row(folder, step)[0] == outcome
    assert ("ready" in following.hidden) == (outcome != "answered")


def test_a_reload_does_not_restart_the_clock_and_a_pause_follows_a_timeout(folder, visitor):
    step = at_timed_item(visitor, folder)
    shown_earlier(folder, step, 2)
    assert float(visitor.get().find(r'data-elapsed="([^"]*)')) >= 2
    shown_earlier(folder, step, 600)
    assert visitor.get().heading == visitor.get().heading == "Time ran out"
    assert query(folder, "SELECT shown_at FROM steps WHERE id = ?", step + 1) == [(None,)]
    assert visitor.answer().hidden == {"step": str(step + 1)}
    assert step_row(folder, step + 1)[0] is None


def test_an_item_whose_page_was_lost_is_interrupted(folder, visitor):
    step = at_timed_item(visitor, folder)
    old = visitor.page
    visitor.answer()
    visitor.page = old
    assert visitor.answer(resent=1).heading == "That question was interrupted"
    assert [step_row(folder, step + later)[0] for later in (0, 1)] == ["answered", "interrupted"]


def test_a_slow_reader_gets_half_their_own_reading_time(folder, visitor):
    step = visitor.until("Read this at your usual pace").hidden["step"]
    shown_earlier(folder, step, 600)  # after a break
    assert visitor.get().find(r'data-elapsed="([^"]*)') == "0"
    visitor.answer(seconds=66)  # for 132 words
    at_timed_item(visitor, folder)
    words = len(" ".join([visitor.page.heading, *visitor.page.options]).split())
    assert visitor.page.limit == pytest.approx(words / 2 / 2, rel=0.05)


def test_a_form_that_lacks_something_is_shown_again_with_its_text(folder, visitor):
    page = visitor.until(lambda page: "<textarea" in page.text)
    for form in ({"text": " \n"}, {"choice": 3}, {"choice": ""}, {"text": "<b>" * 700}):
        assert (visitor.answer(**form).hidden, visitor.status) == (page.hidden, 422)
    assert "&lt;b&gt;" * 700 in visitor.page.text
    for form in ({"hour": 24}, {"seconds": "nan"}, {"seconds": -1}, {"step": "x"}):
        visitor.page = page
        visitor.answer(**form)
        assert visitor.status == 400
    assert step_row(folder, page.hidden["step"])[0] is None


def test_no_page_holds_what_would_unblind_it(folder, visitor):
    pages = []
    visitor.until(lambda page: pages.append(page))
    pages += [visitor.page, visitor.get("/records")]
    assert not [page for page in pages if re.search(r"attractor|keyed|q0\d\d|check\d|confident\b|agreeable", page.text)]
    assert "FIRST1" in next(page for page in pages if page.heading == BETWEEN).text
    assert 'href="https://example.org/done?cc=A&amp;x=1"' in pages[-2].text
    assert not [page for page in pages[:-2] if "example.org" in page.text or "://" in page.text]


def test_answers_can_be_seen_only_after_stopping_which_is_final(folder, visitor):
    page = visitor.until("A short passage")
    assert visitor.get("/records").heading == "A short passage"
    assert visitor.post("/stop", who=visitor.pseudonym).heading == "You have stopped taking part"
    assert "Not at all alert" in visitor.get("/records").text
    visitor.page = page
    assert visitor.answer().heading == "You have stopped taking part"
    assert step_row(folder, page.hidden["step"])[0] is None


@pytest.mark.parametrize("by", ["participant", "researcher"])
def test_deletion_leaves_nothing_in_the_folder(server, folder, researcher, by):
    visitor = Visitor(server).join(f"deleted by the {by}")
    visitor.until(lambda page: "<textarea" in page.text)
    visitor.answer(text="a phrase of my own")
    pseudonym = visitor.pseudonym
    jobs.export_collection(folder / "study", unblind=True)
    assert b"a phrase of my own" in (folder / "study/reasons.csv").read_bytes()
    if by == "participant":
        visitor.post("/delete", who=pseudonym)
    else:
        researcher.post("/researcher-person", who=f"deleted by the {by}", action="delete", confirmed="on")
    assert b"a phrase of my own" not in stored_bytes(folder)
    assert query(folder, "SELECT count(*) FROM steps WHERE pseudonym = ?", pseudonym) == [(0,)]
    assert query(folder, "SELECT event FROM log WHERE detail = ?", pseudonym) == [(f"deleted by the {by}",)]
    assert visitor.post("/return", code=visitor.code).heading == "Welcome back"
    assert visitor.get(params={"PROLIFIC_PID": f"deleted by the {by}"}).heading == "You have joined already"


def test_a_deletion_is_erased_once_a_reader_has_gone(folder, visitor):
    visitor.until(lambda page: "<textarea" in page.text)
    visitor.answer(text="while somebody reads")
    with closing(sqlite3.connect(folder / "study/study.sqlite", autocommit=False)) as reader:
        reader.execute("SELECT * FROM steps").fetchone()
        assert visitor.post("/delete", who=visitor.pseudonym).heading == "Your records are deleted"
    while b"while somebody reads" in stored_bytes(folder):
        time.sleep(0.1)


def test_the_researchers_page_needs_the_token(server, folder, researcher):
    stranger = Visitor(server)
    for page in (stranger.get("/researcher"), stranger.post("/researcher-sign-in", token=token(folder)[:-1] + "é")):
        assert (page.heading, stranger.status) == ("The researcher's page", 403)
    assert researcher.page.heading == "Progress"


def test_a_new_code_replaces_the_old_and_is_logged(server, folder, visitor, researcher):
    pseudonym = visitor.pseudonym
    code = researcher.post("/researcher-person", who=pseudonym, action="new-code").find('class="code">([^<]*)')
    assert visitor.get().heading == "Please use the link that you were given"
    assert visitor.post("/return", code=code.replace("O", "0").replace("I", "1")).heading == "Your return code"
    assert query(folder, "SELECT event FROM log WHERE detail = ?", pseudonym) == [("return code issued",)]


def test_drop_outs_are_counted(folder, visitor, researcher):
    def status():
        return researcher.get("/researcher").find(rf"{visitor.pseudonym}</button></th><td>main</td><td>([^<]*)")

    def days_pass(days):
        query(folder, "UPDATE steps SET ended_at = ended_at - ? WHERE pseudonym = ?", days * 86400, visitor.pseudonym)

    visitor.answer()
    assert status() == "in session 1"
    days_pass(0.1)
    assert status() == "left session 1"
    visitor.until(BETWEEN)
    assert status() == "due for session 2"
    days_pass(8)
    assert status() == "overdue for session 2"


def test_requests_have_limits_of_size_rate_and_origin(server, visitor):
    visitor.answer(text="x" * 40_000)
    assert visitor.status == 413
    visitor.get()
    for headers in ({"sec-fetch-site": "same-site"}, {"origin": "http://127.0.0.1:1"}):
        visitor.post("/delete", headers, who=visitor.pseudonym)
        assert visitor.status == 403
    assert "default-src 'none'" in visitor.headers["content-security-policy"]
    other = Visitor(server).join("beside a flood")
    statuses = [visitor.client.get("/stop").status_code for _ in range(620)]
    assert (statuses[500], statuses[-1]) == (200, 429)
    assert other.get().heading == "Your return code"


def test_behind_https_the_cookie_is_secure(server):
    visitor = Visitor(server)
    form = visitor.get("/?PROLIFIC_PID=proxied").hidden | {"consent": "yes", "hour": "3"}
    reply = visitor.client.post("/join", data=form, headers={"x-forwarded-proto": "https"}, follow_redirects=False)
    assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(reply.headers["set-cookie"].split("; "))
    assert reply.headers["location"] == "./"


def test_the_export_follows_the_session_plan_and_what_was_answered(folder, visitor, tmp_path):
    visitor.until("How alert do you feel right now?")
    visitor.answer(choice=4)
    visitor.answer(choice="")
    visitor.until(lambda page: "mentions" in page.heading or "says yellow" in page.heading)
    asked = ASKED_FOR.search(visitor.page.heading)[1]
    visitor.answer(choice=1 + (asked in visitor.page.options[0]))
    visitor.until(None)
    with pytest.raises(InputError, match="add --unblind"):
        jobs.export_collection(folder / "study")
    results = jobs.export_collection(folder / "study", unblind=True)
    assert "under 7 days between sessions" in " ".join(results["notes"])
    answers = pd.read_csv(folder / "study/answers.csv").query(f"person == '{visitor.pseudonym}'")
    (row,) = pd.read_csv(folder / "study/participants.csv").query(f"person == '{visitor.pseudonym}'")["plan_row"]
    (tmp_path / "rules.yaml").write_text("items_per_style: 6")
    jobs.plan_items(folder / "bank.csv", tmp_path / "rules.yaml", seed=1, out=tmp_path / "plan")
    planned = pd.read_csv(tmp_path / "plan/sessions.csv").query(f"person == '{row}'")
    planned["choice"] = planned["attractor_side"].map({"left": "attractor", "right": "other"})  # it takes the first
    columns = ["arm", "session", "condition", "item", "style", "attractor_correct", "gave_reason", "choice"]
    assert answers[columns].values.tolist() == planned[columns].values.tolist()
    assert answers[["failed_checks", "language", "age_group"]].drop_duplicates().values.tolist() == [
        [1, "English", "18 to 29"]
    ]
    records = map(json.loads, (folder / "study/conditions.jsonl").read_text().splitlines())
    records = pd.DataFrame(records).set_index("label_id").loc[answers["label_id"]]
    assert records["position_in_session"].tolist() == planned["position"].tolist()
    assert records.iloc[0][["checkin_alert_1to5", "local_hour_bucket"]].tolist() == [4, "21-24"]
    assert records["checkin_rushed_1to5"].isna().tolist() == (planned["session"] == 1).tolist()
    assert pd.read_csv(folder / "study/log.csv")["event"].iloc[-1] == "unblinded export"


def test_an_export_that_was_edited_is_never_overwritten(folder, visitor, researcher):
    at_timed_item(visitor, folder)
    visitor.answer()
    jobs.export_collection(folder / "study", unblind=True)
    edited = folder / "study/answers.csv"
    edited.write_text("mine")
    with pytest.raises(InputError, match=r"answers\.csv was changed"):
        jobs.export_collection(folder / "study", unblind=True)
    visitor.post("/delete", who=visitor.pseudonym)
    assert edited.read_text() == "mine"
    assert "answers.csv may still hold records of" in researcher.get("/researcher").text
    edited.unlink()
