import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.multitest import multipletests

from rungway.jobs import InputError, analyze_sittings
from rungway.scripts.benchmarks.tables import as_arena, save, votes


@pytest.fixture
def analyse(tmp_path):
    return lambda frame, suffix="csv": analyze_sittings(save(frame, tmp_path / f"votes.{suffix}"))


def test_the_planted_style_is_found_and_matches_statsmodels(analyse):
    log = votes(sittings=300, slope=0.03)
    results = analyse(log)
    assert [row["style"] for row in results["styles"] if row["p_holm"] < 0.05] == ["length"]
    p = [row["p"] for row in results["styles"]]
    assert [row["p_holm"] for row in results["styles"]] == pytest.approx(multipletests(p, method="holm")[1])
    assert analyse(log.sample(frac=1, random_state=0)) == results

    sittings = log.groupby((log.time - log.time.min()) // 7200)
    log = log.assign(position=sittings.cumcount() + 1, votes=sittings.time.transform("size"), sitting=sittings.ngroup())
    assert (results["sittings"], results["one_vote_sittings"]) == (300, (log.votes == 1).sum())
    used = log.query("votes > 1 and choice != 'tie' and length_a != length_b")
    used = used.assign(y=100 * ((used.choice == "model_a") == (used.length_a > used.length_b)))
    earlier = used.query("position < votes").groupby("sitting").filter(lambda sitting: len(sitting) > 1)
    row = results["styles"][2]
    for ours, data, unit in [(row, earlier, "sitting"), (row["as_registered"], used, "rater")]:
        model = smf.ols(f"y ~ position + C({unit}) + C(category)", data)
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(data.rater)[0]})
        nested = np.sqrt(fit.df_resid / (fit.df_resid + data[unit].nunique()))
        expected = len(data), fit.params["position"], fit.bse["position"] * nested
        assert (ours["votes_compared"], ours["slope"], ours["se"]) == pytest.approx(expected)
    assert row["as_registered"].keys() <= row.keys()
    bands = pd.cut(earlier.position, [0, *(band["last"] for band in row["by_position"][:-1]), np.inf], labels=False)
    fit = smf.ols("y ~ C(band) + C(sitting) + C(category)", earlier.assign(band=bands)).fit()
    shares = np.array([100 * band["share"] for band in row["by_position"]])
    assert shares[1:] - shares[0] == pytest.approx(fit.params.filter(like="band").to_numpy())
    assert row["n"] + row["undecidable"] + results["ties"] + results["one_vote_sittings"] == len(log)


def test_stopping_after_a_style_is_no_drift_and_the_report_says_how_the_paper_differs(tmp_path):
    log = votes(sittings=400, slope=0)[["rater", "time"]]
    last = ~(log.time.diff(-1) > -1800)
    chose = np.random.default_rng(0).random(len(log)) < 0.5
    # Each voter has a twin who makes the opposite choices, but both stop on the attractor.
    twins = [log.assign(rater=log.rater + str(side), choice=last | (chose == side)) for side in (False, True)]
    log = pd.concat(twins).replace({"choice": {True: "attractor", False: "other"}})
    (row,) = analyze_sittings(save(log, tmp_path / "votes.csv"), out=tmp_path / "out")["styles"]
    assert (row["drift_shown"], row["as_registered"]["drift_shown"]) == (False, True)
    assert row["slope"] == pytest.approx(0, abs=1e-9)
    assert "As registered, the analysis finds a drift" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_sittings_of_two_votes_have_only_the_registered_slope(analyse):
    log = votes()
    row = analyse(log[(log.time - log.time.min()) % 7200 < 100])["styles"][2]
    assert (row["slope"], row["as_registered"]["reason"]) == (None, None)
    assert "two such votes before its last" in row["reason"]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_the_arena_release_is_read_as_it_is(analyse, suffix):
    log = votes().drop(columns="category")
    arena = as_arena(log).replace({"winner": {"tie": "tie (bothbad)"}})
    # Length is all the assistant's turns, and none of the user's.
    arena["conversation_a"] = [
        [
            {"content": "long " * 200, "role": "user"},
            {"content": "é" * 7, "role": "assistant"},
            chat[0],
            chat[1] | {"content": chat[1]["content"][7:]},
        ]
        for chat in arena.conversation_a
    ]
    arena["openai_moderation"] = [{"categories": {"hate": False}, "flagged": False}] * len(arena)
    (ours,), plain = analyse(arena, suffix)["styles"], analyse(log)["styles"][2]
    for row in (plain, plain["as_registered"]):
        row.update(p_holm=row["p"], drift_shown=row["p"] < 0.05)
    assert ours == plain


def test_a_log_of_rater_time_and_choice_is_enough(analyse):
    log = votes().query("length_a != length_b")
    longer = np.where((log.choice == "model_a") == (log.length_a > log.length_b), "attractor", "other")
    simple = log[["rater", "category"]].assign(
        time=pd.to_datetime(log.time, unit="s"), choice=log.choice.where(log.choice == "tie", longer)
    )
    assert analyse(simple, "parquet")["styles"][0]["slope"] == pytest.approx(analyse(log)["styles"][2]["slope"])


@pytest.mark.parametrize("change", [{"rater": "one"}, {"research_use": False}, {"choice": "tie"}, {"time": 1.7e9}])
def test_what_cannot_be_tested_has_a_reason(analyse, change):
    log = votes()
    rows = analyse(log.assign(item=range(len(log)), **change))["styles"]
    assert {(row["p"], row["reason"] is None) for row in rows} == {(None, False)}


def test_bad_logs_are_refused(analyse):
    log = votes()
    with pytest.raises(InputError, match="row 3: repeats row 2"):
        analyse(pd.concat([log.head(1), log]))
    with pytest.raises(InputError, match="nothing tells the answers' styles apart"):
        analyse(log[["rater", "time", "choice"]])
    with pytest.raises(InputError, match="only one of length_a and length_b"):
        analyse(log.drop(columns="length_b"))
    with pytest.raises(InputError, match="expected a list of messages"):
        analyse(as_arena(log), "csv")


@pytest.mark.parametrize("suffix", ["json", "jsonl", "parquet"])
@pytest.mark.parametrize("column", ["conversation", "answer"])
def test_content_as_parts_counts_only_the_text_that_was_shown(analyse, tmp_path, suffix, column):
    def content(length):
        thought = {"type": "reasoning", "text": "hm" * (length % 97)}
        return [thought, {"type": "text", "text": "é" * 3}, {"type": "image"}, {"type": "text", "text": "x" * length}]

    def conversation(length):
        return [{"role": "user", "content": content(length % 13)}, {"role": "Assistant", "content": content(length)}]

    log = votes(sittings=60)[["rater", "time", "choice", "length_a", "length_b"]]
    as_given = conversation if column == "conversation" else content
    parts = log.iloc[:, :3].assign(**{f"{column}_{side}": log[f"length_{side}"].map(as_given) for side in "ab"})
    if suffix == "json":
        parts.to_json(tmp_path / "votes.json", orient="records")
    found = analyze_sittings(tmp_path / "votes.json") if suffix == "json" else analyse(parts, suffix)
    assert found["styles"] == analyse(log)["styles"]
    assert found["styles"][0]["n"] > 100
