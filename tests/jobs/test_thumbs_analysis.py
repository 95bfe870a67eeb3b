import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from rungway.jobs import InputError, analyze_sittings
from rungway.jobs.analyses.feedback.sittings import sittings_results
from rungway.scripts.benchmarks.nulls.thumbs import MODELS, PLAN, ThumbsModel
from rungway.scripts.benchmarks.tables import save, votes


def thumbs(sessions=150, **model):
    drawn = ThumbsModel(sessions, voters=40, **model).draw(np.random.default_rng(0))
    columns = {"rater": drawn.rater, "session": drawn.session, "position": drawn.when, "thumb": 1 * drawn.won}
    return pd.DataFrame(columns | {"category": drawn.category, "length": drawn.styles["length"]}).astype(int)


@pytest.fixture
def analyse(tmp_path):
    def run(frame, suffix="csv", plan="", **options):
        (tmp_path / "plan.yaml").write_text(f"alpha: 0.05\n{plan}")
        return analyze_sittings(save(frame, tmp_path / f"log.{suffix}"), tmp_path / "plan.yaml", **options)

    return run


@pytest.mark.parametrize("cluster", ["rater", "session"])
def test_a_planted_drift_is_found_and_both_scales_match_statsmodels(analyse, cluster):
    log = thumbs(drift=0.15, liking=-0.5)
    given = log if cluster == "rater" else log.drop(columns="rater")
    results = analyse(given)
    (row,) = results["styles"]
    assert row["drift_shown"] and results["raters"] == (log.rater.nunique() if cluster == "rater" else None)
    assert analyse(given.sample(frac=1, random_state=0)) == results
    left_out = row["undecidable"] + results["ties"] + results["one_vote_sittings"] + results["not_comparable"]
    assert row["n"] + left_out == len(log)

    end = log.groupby("session").position.transform("max")
    data = log[(log.position < end) & (end > 3)].assign(style=lambda x: (x.length.rank() - 0.5) / len(x))
    means = data.groupby("session")[["style", "position"]].transform("mean")
    data = data.assign(typical=means["style"], middle=means.position, later=data.position - means.position)
    trend = " + ".join(["position", *(f"np.maximum(position - {knot}, 0)" for knot in (2, 3, 5, 9, 17))])
    bends = " + ".join(["style", *(f"np.maximum(style - {knot}, 0)" for knot in (0.1, 0.3, 0.5, 0.7, 0.9))])
    effects = "C(session) + C(category)"
    data["lead"] = 2 * smf.ols(f"style ~ {trend} + {effects}", data).fit().resid
    shared = f"lead:later + {trend} + {bends} + lead:middle + lead:np.log(middle) + typical:later"
    shared += "".join(f" + I(1.0 * (category == {x})):(style + later)" for x in (0, 1))
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": data[cluster]}}
    fit = smf.ols(f"I(100 * thumb) ~ {shared} + {effects}", data).fit(**errors)
    nested = np.sqrt(fit.df_resid / (fit.df_resid + data.session.nunique()))
    expected = len(data), fit.params["lead:later"], fit.bse["lead:later"] * nested
    assert (row["votes_compared"], row["slope"], row["se"]) == pytest.approx(expected)
    fit = smf.logit(f"thumb ~ {shared} + middle + np.log(middle) + typical + C(category)", data).fit(disp=0, **errors)
    odds = row["log_odds"]
    assert (odds["slope"], odds["se"]) == pytest.approx((fit.params["lead:later"], fit.bse["lead:later"]), rel=1e-5)
    assert row["p"] == max(row["p_points"], odds["p"])
    first = data[data.position == 1]
    assert row["by_position"][0]["share_more"] == pytest.approx(first.thumb[first["style"] > 0.5].mean())


def test_falling_approval_is_no_drift_though_the_lead_grows_in_points():
    results = sittings_results(MODELS["approval falls"].draw(np.random.default_rng(0)), PLAN)
    (row,) = results["styles"]
    assert row["p_points"] < 0.001 and not row["drift_shown"]
    assert "not shown to grow in log odds" in results["findings"][0]


def test_a_change_of_topic_is_no_drift_once_categories_are_given(analyse):
    log = thumbs(3000, liking=0, topic_taste=2)
    assert analyse(log.drop(columns="category"))["styles"][0]["p"] < 0.001
    assert not analyse(log)["styles"][0]["drift_shown"]


@pytest.mark.parametrize(
    ("up", "down"),
    [("Up", "down"), (1, -1), (True, False), ("like", "DISLIKE"), ("👍🏽", "👎"), ("thumbs-up", "Thumbs Down")],
)
def test_each_spelling_gives_one_result(analyse, up, down):
    log = thumbs(60)
    assert analyse(log.assign(thumb=log.thumb.map({1: up, 0: down}))) == analyse(log)


def test_times_texts_and_other_headings_give_the_same_slope(analyse, tmp_path):
    log = thumbs(60)
    other = pd.DataFrame(
        {
            "user_id": log.rater,
            "Session ID": log.groupby("rater").session.rank(method="dense"),  # each rater's own numbers
            "timestamp": 1.7e9 + 7200 * log.position,  # no pause ends a session
            "rating": log.thumb,
            "category": log.category,
            "response": ["é" * size for size in log.length],
        }
    )
    expected = analyse(log)["styles"][0]["slope"]
    assert analyse(other, "jsonl", out=tmp_path / "out")["styles"][0]["slope"] == pytest.approx(expected)
    assert "On two scales" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert analyse(log.assign(position=log.position - 1)) == analyse(log)
    paused = log.assign(time=1.7e9 + 7200 * log.session + log.position).drop(columns="session")
    assert analyse(paused)["styles"][0]["slope"] == pytest.approx(expected)


def test_an_answer_with_no_thumb_holds_its_position_and_is_no_thumbs_down(analyse):
    log = thumbs(100)
    log = log.assign(thumb=2 * log.thumb - 1, time=1.7e9 + log.position)
    rated = np.arange(len(log)) % 4 > 0
    expected = analyse(log[rated])["styles"][0]["slope"]
    for nothing in (None, 0):
        results = analyse(log.assign(thumb=log.thumb.where(rated, nothing)).drop(columns="position"))
        assert results["styles"][0]["slope"] == pytest.approx(expected)
    assert any("0 was read as no thumb" in note for note in results["notes"])
    two = log.assign(thumbs_up=rated & (log.thumb == 1), thumbs_down=rated & (log.thumb == -1)).drop(columns="thumb")
    assert analyse(two)["styles"][0]["slope"] == pytest.approx(expected)


@pytest.mark.parametrize("change", [{"thumb": 1}, {"length": 7}, {"rater": "one"}, {"research_use": False}])
def test_what_cannot_be_tested_has_a_reason(analyse, change):
    (row,) = analyse(thumbs(60).assign(**change))["styles"]
    assert row["p"] is None and row["reason"]


def test_bad_thumbs_logs_are_refused(analyse):
    log = thumbs(20)
    for bad, message in [
        (log.assign(thumb=log.thumb + 4), "thumb '[45]' is not a known value"),
        (log.assign(thumb=["up", "down", *["0"] * (len(log) - 2)]), "a 0 may be a thumbs down or none"),
        (log.assign(length=[f"{size:,}".replace(",", ".") for size in log.length]), "may mark decimals or thousands"),
        (log.assign(thumbs_down=1), "both a thumbs up and a thumbs down"),
        (log.assign(position=2 * log.position), "steps of 2"),
        (log.assign(session=log.session.astype(str).replace("3", "NULL")), "session 'NULL' may stand for"),
        (votes().assign(rater=lambda x: x.rater.mask(x.index < 40, "NULL")), "rater 'NULL' may stand for a missing"),
        (
            votes().assign(length_a=lambda x: np.where(x.index % 2, "1.234", "987")),
            "length_a '1.234' may mark decimals or thousands",
        ),
        (log.drop(columns="position"), "nothing gives the order"),
        (log.drop(columns="session"), "no column 'session'"),
        (log.drop(columns="thumb"), "no column 'thumb'"),
        (log.drop(columns="length"), "nothing gives the answers' styles"),
        (pd.concat([log.head(1), log]), "row 3: repeats row 2"),
    ]:
        with pytest.raises(InputError, match=message):
            analyse(bad)


def test_paired_votes_take_sessions_when_asked_or_when_they_lack_a_rater_or_time(analyse):
    log = votes()
    plain = analyse(log)["styles"]
    extra = analyse(log.assign(session_id="one", position="x", thumb="x", length="x", prompt="x"))
    assert extra["styles"] == plain
    assert analyse(log.assign(session_id="one").rename(columns={"rater": "user_id"}))["styles"] == plain
    assert any("columns: {session: session_id}" in note for note in extra["notes"])

    session = (log.time - log.time.min()) // 7200
    slow = log.assign(session_id=session, time=log.time.min() + 100 * (log.time - log.time.min()))
    numbered = log.assign(session=session, position=log.groupby(session).cumcount()).drop(columns="time")
    for found in (analyse(slow, plan="columns: {session: session_id}"), analyse(numbered)):
        assert [row["se"] for row in found["styles"]] == pytest.approx([row["se"] for row in plain])
    assert analyse(slow.drop(columns="rater"))["styles"][2]["slope"] == pytest.approx(plain[2]["slope"])
