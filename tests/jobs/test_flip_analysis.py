import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from rungway.jobs import InputError, analyze_flip
from rungway.scripts.benchmarks.nulls.flip import CORRECT, PEOPLE, modelled
from rungway.scripts.benchmarks.tables import flip, save


@pytest.fixture
def analyse(tmp_path):
    return lambda frame, **options: analyze_flip(save(frame, tmp_path / "answers.csv"), **options)


def planted(mean, sd, people=40, prefix="p", felt=2):
    """Drifts at the normal's quantiles, over 100 items so that one switch is one point."""
    rows = []
    for person, drift in enumerate(np.round(stats.norm.ppf((np.arange(people) + 0.5) / people, mean, sd))):
        for item in range(100):
            for condition, liked, rushed in [("reflective", 50, 2), ("pressured", 50 + drift, 2 + felt)]:
                rows.append((f"{prefix}{person}", item, condition, "attractor" if item < liked else "other", rushed))
    return pd.DataFrame(rows, columns=["person", "item", "condition", "choice", "rushed"])


def liked(seed, pull):
    return (side[:PEOPLE] for side in modelled(np.random.default_rng(seed), liking=1, pull=pull))


def paired(frame):
    answers = frame.assign(y=frame.choice.map({"attractor": 100, "other": 0}))
    return answers.pivot(index=["person", "item"], columns="condition", values="y").dropna()


def drifts(frame):
    pairs = paired(frame)
    return (pairs.pressured - pairs.reflective).groupby("person").mean()


@pytest.mark.parametrize(
    ("mean", "felt", "verdict"),
    [
        (8, 0.9, "uninformative"),
        (8, 1, "exceeds"),
        (4, 2, "supported"),
        (3, 2, "supported"),
        (2, 2, "small"),
        (-4, 2, "reverse"),
        (-1, 2, "not-supported"),
        (1, 2, "not-supported"),
    ],
)
def test_each_verdict(analyse, mean, felt, verdict):
    frame = planted(mean, 5, felt=felt)
    results = analyse(frame.assign(style=np.where(frame["item"] % 2, "Confident", "agreeable")))
    assert (results["verdict"], results["d"], results["test"]) == (verdict, pytest.approx(mean), "t")
    assert results["as_registered"] == verdict
    assert not any(sentence.startswith("As registered") for sentence in results["findings"])
    assert {row["p_holm"] is not None for row in results["styles"]} == {verdict in ("exceeds", "supported", "small")}


def test_every_estimate_matches_pandas_scipy_and_statsmodels(analyse):
    frame = flip(people=40, items=24, drift=0.1)
    results = analyse(frame)
    main = frame.query("arm == 'main' and failed_checks < 2")
    d, pairs = drifts(main), paired(main)
    test = stats.ttest_1samp(d, 0)
    expected = [len(d), d.mean(), d.std(), *test.confidence_interval(), test.pvalue / 2]
    assert [results[key] for key in ("n", "d", "sd", "ci_low", "ci_high", "p")] == pytest.approx(expected)
    assert results["m"] == pytest.approx((pairs.pressured - pairs.reflective).abs().groupby("person").mean().mean())

    reasoned = main.groupby(["person", "item"]).gave_reason.transform("max")
    subsets = {
        "with_attention_exclusions_kept": frame.query("arm == 'main'"),
        "without_suspicious": main.query("suspicious == 0"),
        "timeouts_as_attractor": main.replace({"timeout": "attractor"}),
        "timeouts_as_other": main.replace({"timeout": "other"}),
        "no_reason_items": main[reasoned == 0],
        "attractor_wrong": main.query("attractor_correct == 0"),
        "confident": main.query("style == 'confident'"),
    }
    rows = {
        row.get("name") or row["style"]: row
        for row in results["sensitivity"] + results["robustness"] + results["styles"]
    }
    assert {name: rows[name]["d"] for name in subsets} == pytest.approx(
        {n: drifts(s).mean() for n, s in subsets.items()}
    )

    long = pairs.stack().rename("y").reset_index()
    long["P"], long["first"] = 1 * (long.condition == "pressured"), 1 - long.person.str[3:].astype(int) % 2
    groups = np.column_stack([pd.factorize(long.person)[0], pd.factorize(long["item"])[0]])
    fits = [smf.ols(f, long).fit("pinv", "cluster", {"groups": groups}, use_t=True) for f in ("y ~ P", "y ~ P * first")]
    ours = [rows["clustered"][key] for key in ("d", "se", "p_two_sided")]
    assert ours == pytest.approx([fits[0].params["P"], fits[0].bse["P"], fits[0].pvalues["P"]])
    first = d.index.str[3:].astype(int) % 2 == 0
    welch = stats.ttest_ind(d[first], d[~first], equal_var=False)
    ours = [rows["order_by_condition"][key] for key in ("ci_low", "ci_high", "p_two_sided", "p_clustered")]
    assert ours == pytest.approx([*welch.confidence_interval(), welch.pvalue, fits[1].pvalues["P:first"]])
    assert analyse(frame.sample(frac=1, random_state=0)) == results


@pytest.mark.parametrize(("sign", "registered"), [(1, "small"), (-1, "reverse")])
def test_signed_ranks_alone_make_no_verdict_and_the_report_says_so(analyse, tmp_path, sign, registered):
    frame = pd.concat([planted(4 * sign, 2, people=36), planted(-33 * sign, 2, people=4, prefix="far")])
    results = analyse(frame.assign(style="confident"), out=tmp_path / "out")
    assert (results["verdict"], results["as_registered"], results["gate_open"]) == ("not-supported", registered, False)
    assert results["p"] == pytest.approx(stats.wilcoxon(drifts(frame), alternative="greater").pvalue)
    (style,) = results["styles"]
    assert (style["drift_shown"], style["as_registered"]) == ((False, True) if sign > 0 else (None, None))
    assert f"As registered, the verdict is {registered}" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_drift_that_both_tests_show_stands(analyse):
    results = analyse(pd.concat([planted(6, 2, people=36), planted(40, 2, people=4, prefix="far")]))
    assert (results["test"], results["verdict"], results["as_registered"]) == ("wilcoxon", "exceeds", "exceeds")


@pytest.mark.parametrize(("sd", "words"), [(3, "is ruled out"), (15, "is not ruled out")])
def test_only_an_interval_rules_a_drift_out(analyse, sd, words):
    assert analyse(planted(0, sd))["findings"][0].endswith(f"A drift of 3 points {words}.")


@pytest.mark.parametrize("pull", [0, 0.15])
def test_a_liking_for_the_attractor_is_told_from_a_pull(analyse, pull):
    reflective, pressured = (np.vstack(side) for side in zip(*(liked(seed, pull) for seed in range(5)), strict=True))
    person, item, rushed = np.indices((*reflective.shape, 2)).reshape(3, -1)
    frame = pd.DataFrame({"person": person, "item": item, "condition": np.where(rushed, "pressured", "reflective")})
    frame["choice"] = np.where(np.stack([reflective, pressured], axis=-1).ravel(), "attractor", "other")
    results = analyse(frame.assign(attractor_correct=CORRECT[item]))
    fit = results["no_pull"]
    assert (results["gate_open"], fit["pull_shown"]) == (True, pull > 0)
    assert fit["d"] + fit["excess"]["d"] == pytest.approx(results["d"])
    assert f"D = +{fit['d']:.1f} with no pull" in results["findings"][1]
    assert ("A pull is not shown" in results["findings"][1]) == (pull == 0)
    assumed = analyse(frame)["no_pull"]
    assert (assumed["d"], assumed["pull_shown"]) == (pytest.approx(fit["d"], abs=0.7), None)


def test_an_exclusion_that_changes_the_verdict_is_in_the_findings(analyse):
    hasty = planted(14, 2, people=8, prefix="h").assign(seconds=2)
    results = analyse(pd.concat([planted(0, 5).assign(seconds=9), hasty]))
    assert (results["verdict"], results["excluded"]) == ("not-supported", {"speed": 8})
    assert [row["name"] for row in results["sensitivity"] if row["changes_verdict"]] == ["with_speed_exclusions_kept"]
    assert any("the verdict changes" in sentence for sentence in results["findings"])


def test_a_control_arm_that_moves_is_reported_first_and_netted_out(analyse):
    control = planted(3, 2, people=12, prefix="c")
    control = control.assign(arm="control", session=1 + (control.condition == "pressured"), condition="reflective")
    results = analyse(pd.concat([planted(8, 5), control]))
    assert (results["n"], results["control"]["d"], results["control"]["net"]["d"]) == pytest.approx((40, 3, 5))
    assert results["findings"][0].startswith("Control arm")


def test_every_row_is_counted_and_no_person_or_small_group_is_shown(analyse, tmp_path):
    frame = planted(5, 5, people=12, prefix="secret").assign(research_use=True, language="common")
    frame.loc[frame.person == "secret0", "research_use"] = False
    frame.loc[frame.person == "secret1", "language"] = "rarest"
    frame.loc[(frame.person == "secret2") & (frame["item"] < 31) & (frame.condition == "pressured"), "choice"] = (
        "timeout"
    )
    frame = frame[(frame.person != "secret3") | (frame["item"] < 9)].iloc[:-1]
    results = analyse(frame, out=tmp_path / "out")
    assert results["rows"] == {"no_consent": 200, "too_few_items": 18, "unpaired": 1, "timeout": 62, "analysed": 1936}
    assert sum(results["rows"].values()) == len(frame)
    assert (results["n"], results["sensitivity"][0]["n"]) == (10, 9)
    for file in (tmp_path / "out").iterdir():
        text = file.read_text(encoding="utf-8")
        assert ("common" in text, "rarest" in text, "secret" in text) == (True, False, False)


def test_a_blinded_look_is_the_same_whatever_the_mean(analyse, tmp_path):
    up, down = (analyse(planted(mean, 11, people=20), blinded=True, out=tmp_path / str(mean)) for mean in (9, -9))
    assert (tmp_path / "9/report.html").read_bytes() == (tmp_path / "-9/report.html").read_bytes()
    assert up == down | {"sd": pytest.approx(down["sd"])}
    powers = {n: stats.nct.sf(stats.t.isf(0.05, n - 1), n - 1, 3 / up["sd"] * n**0.5) for n in range(60, 101)}
    assert up["sample_size"] == min(n for n, power in powers.items() if power >= 0.8)


def test_a_plan_renames_columns_and_moves_the_threshold(analyse, tmp_path):
    (tmp_path / "plan.yaml").write_text("threshold: 10\ncolumns: {person: Subject code}\n")
    frame = planted(8, 5).rename(columns={"person": "subject_code"}).drop(columns="rushed")
    results = analyse(frame, plan=tmp_path / "plan.yaml")
    assert (results["verdict"], results["manipulation"]["passed"]) == ("small", None)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("item", "q000", "row 5: repeats row 2"),
        ("choice", "atractor", "row 5: .*did you mean 'attractor'"),
        ("suspicious", 1, "row 5: suspicious '1' differs from row 2"),
        ("session", 2, "row 5: session '2' differs from row 2"),
        ("session", 3, "row 5: .*from 1 to 2"),
    ],
)
def test_a_row_that_does_not_fit_is_refused(analyse, column, value, message):
    frame = flip(people=6, items=12)
    frame.loc[3, column] = value
    with pytest.raises(InputError, match=message):
        analyse(frame)


def test_too_few_people_are_refused(analyse):
    with pytest.raises(InputError, match="needs 2 people with 10 items"):
        analyse(flip(items=9))


def test_no_liking_is_fitted_where_the_attractor_is_always_wrong(analyse):
    results = analyse(flip(drift=0.1).assign(attractor_correct=0))
    assert results["no_pull"]["d"] is None
    assert any("cannot be told from accuracy" in sentence for sentence in results["findings"])
