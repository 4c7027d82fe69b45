"""What a coordinator can compute from a site's files."""

import json
import warnings
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from kinlasso import TransferClassifier, TransferRegressor, UnusualRowWarning, summarize
from kinlasso._errors import DataWarning
from kinlasso._summaries.isolation import find_isolation
from kinlasso.plugin import InputError

pytestmark = pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning")
FAMILIES = "gaussian", "logistic", "binomial", "poisson", "gamma", "cox", "cox-efron"
KEYS = ["a", "b", "c", "d", "age"]
SECRETS = [f"secret{j}" for j in range(55)]
OFF = {"min_count": 1, "rows_per_feature": 0}


def content(summary, folder):
    summary.save(folder / "site.kinsum")
    return json.loads((folder / "site.kinsum").read_text("utf-8"))


def ward(family, seed, weighted=False, offset=False, visits=1, holes=False, n=200):
    """Only row 0 has both a and b. It is the oldest, the last to be followed, and the only case with c."""
    rng, first = np.random.default_rng(seed), np.arange(n) == 0
    X = pd.DataFrame(rng.normal(size=(n, len(SECRETS))), columns=SECRETS)
    kind, X["age"] = rng.integers(3, size=n), np.where(first, 4, rng.normal(size=n))
    X["a"], X["b"], X["d"] = 1.0 * ((kind == 0) | first), 1.0 * ((kind == 1) | first), rng.integers(2, size=n)
    case = (rng.random(n) < expit(X.age - 2)) | first
    X["c"] = 1.0 * ((~case & (rng.random(n) < 0.1)) | first)
    time = np.where(first, 12, rng.exponential(size=n).round(2) + 0.01)
    y = {
        "gaussian": X.age + rng.normal(size=n),
        "logistic": 1 * case,
        "binomial": case * rng.choice([0.5, 1], n),
        "poisson": case * rng.integers(1, 4, n),
        "gamma": time * (1 + case),
    }.get(family, np.c_[time, case])
    X.loc[1 : 40 * holes, "age"] = np.nan
    rows = {"sample_weight": rng.uniform(0.5, 2, n)} if weighted else {}
    rows |= {"offset": rng.normal(0, 0.3, n)} if offset else {}
    again = np.repeat(np.arange(n), visits)
    rows = {name: own[again] for name, own in rows.items()} | ({"groups": again} if visits > 1 else {})
    return X.iloc[again].reset_index(drop=True), np.asarray(y)[again], rows


def crafted(honest, **coefficients):
    """Return the coordinator's model with coefficients of its own choice."""
    coef = np.array([coefficients.get(name, 0.0) for name in honest.coef_names_])
    model = honest._model
    return SimpleNamespace(_model=replace(model, coef=coef + 0 * model.coef))


def sums_of_secrets(file):
    """Yield every weighted sum of the secret columns that a file gives for 1, a key or an outcome."""
    names = [column for column, *_ in file["terms"]]
    secrets, (task,) = [names.index(name) for name in SECRETS], file["tasks"]
    for own in filter(None, (task["plain"], task.get("working"))):
        mean, scatter = np.array(own["mean"]), np.array(own["scatter"])
        yield mean[secrets]
        yield from (scatter[j, secrets] for j in (*map(names.index, KEYS), -2, -1))


def distance_to_a_row(files, X):
    """Return how nearly some combination of the sums is one person's secrets, or a combination of two's."""
    sums = np.array(
        [own / np.linalg.norm(own) for file in files for own in sums_of_secrets(file) if own.any()]
    )
    _, sizes, directions = np.linalg.svd(sums)
    unknown = directions[(sizes > 1e-9).sum() :]
    assert len(unknown) >= 15  # Otherwise every vector would be a combination.
    rest = X[SECRETS].drop_duplicates().to_numpy() @ unknown.T
    sizes = np.linalg.norm(rest, axis=1)
    cosines = np.triu(rest @ rest.T / np.outer(sizes, sizes), 1)
    return min(sizes.min() / np.median(sizes), np.sqrt(max(1 - (cosines**2).max(), 0)))


def attack(family, folder, models, seed, limits=None, **design):
    X, y, rows = ward(family, seed, **design)
    summaries = [summarize(X, y, "north", family=family, **rows, **limits or {})]
    if family != "gaussian":
        quick = {"params": {"lambda_pool": 0.1}}
        honest = (
            TransferClassifier("pooled", **quick)
            if family == "logistic"
            else TransferRegressor("pooled", family=family, **quick)
        ).fit_summaries(summaries)
        summaries += [
            summarize(X, y, "north", family=family, at=crafted(honest, **coef), **rows, **limits or {})
            for coef in models
        ]
    return distance_to_a_row([content(summary, folder) for summary in summaries], X)


COEFFICIENTS = st.dictionaries(
    st.sampled_from(KEYS), st.sampled_from([-30, -1, 0.01, 1, 2, 30, 1e4]), min_size=1
)
ON_A_RARE_CELL, ON_ONE_ROW = {"a": 1, "b": 1}, {"a": 15, "b": 15}


@pytest.mark.full
@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=4, derandomize=True, deadline=None)
@given(COEFFICIENTS, st.integers(0, 999), st.booleans(), st.booleans(), st.sampled_from([1, 3]))
def test_no_combination_of_the_rounds_gives_a_row(
    family, tmp_path_factory, coef, seed, weighted, offset, visits
):
    design = {"weighted": weighted, "offset": offset, "visits": visits}
    folder = tmp_path_factory.mktemp("files")
    assert attack(family, folder, [ON_A_RARE_CELL, ON_ONE_ROW, coef], seed, **design) > 0.1


@pytest.mark.parametrize("family", FAMILIES[1:-1])
def test_the_attack_succeeds_only_without_the_limits(family, tmp_path):
    assert attack(family, tmp_path, [ON_A_RARE_CELL, ON_ONE_ROW], 0) > 0.1
    assert attack(family, tmp_path, [ON_ONE_ROW, {"age": 30}], 0, holes=True) > 0.1
    assert attack(family, tmp_path, [ON_A_RARE_CELL, ON_ONE_ROW], 0, OFF) < 1e-3


@pytest.mark.full
@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
def test_many_rounds_tell_no_more_than_the_slices(family, tmp_path):
    """From single rows, these rounds would leave no direction of the secrets unknown."""
    rng = np.random.default_rng(0)
    models = [dict(zip(KEYS, rng.normal(0, 3, len(KEYS)), strict=True)) for _ in range(12)]
    assert attack(family, tmp_path, models, 1) > 0.1


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 9999), st.sampled_from([1, 2]))
def test_the_search_finds_any_two_people_that_trying_all_would(seed, visits):
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(12), visits)
    vectors = np.c_[np.ones(len(person)), rng.random((len(person), 4)) < 0.4]
    rank = np.linalg.matrix_rank

    def isolated(people, width):
        return rank(vectors[~np.isin(person, people), :width]) < rank(vectors[:, :width])

    found = find_isolation(vectors, person, 2)
    assert bool(found) == any(isolated(pair, 5) for pair in combinations(range(12), 2))
    if found:
        assert isolated(found.people, found.vector + 1)


def plain(n=40):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(n, 2)), columns=["u", "v"]), rng.normal(size=n)


ROW = np.arange(40)
WAVE = np.sin(ROW)


@pytest.mark.parametrize(
    ("columns", "withheld"),
    [
        ({"sex": np.where(ROW < 2, "other", np.where(ROW % 2, "f", "m"))}, "some levels of 'sex'"),
        ({"hiv": ROW == 0}, "'hiv'"),
        ({"dose": np.where(ROW == 0, 7.5, 0)}, "'dose'"),
        ({"hiv": np.select([ROW == 0, ROW < 9], [1, np.nan], 0)}, "'hiv'"),
        ({"bmi": np.where(ROW < 2, np.nan, WAVE)}, "the empty cells of 'bmi'"),
        ({"bmi": np.where(ROW < 2, ROW, np.nan)}, "'bmi'"),
        ({"ever": ROW < 9, "now": ROW < 8}, "'now'"),
        ({"ever": ROW < 9, "now": ROW < 7}, "'now'"),
        (
            {"bmi": np.where(ROW < 9, np.nan, WAVE), "hip": np.where(ROW < 8, np.nan, WAVE**2)},
            "the empty cells",
        ),
        ({"bmi": np.where(ROW < 9, np.nan, WAVE), "hiv": (ROW > 4) & (ROW < 10)}, "the empty cells of 'bmi'"),
    ],
)
def test_what_would_give_a_row_away_is_withheld(columns, withheld, tmp_path):
    X, y = plain()
    with pytest.warns(DataWarning, match="Withheld.*in 'north'"):
        summary = summarize(X.assign(**columns), y, "north", as_is=True)
    file = content(summary, tmp_path)
    assert file["tasks"][0]["rows"] == 40
    assert any(own.startswith(withheld) for own in file["tasks"][0]["withheld"])
    assert withheld in str(summary)
    assert "other" not in json.dumps(file)
    names, scatter = [column for column, *_ in file["terms"]], np.array(file["tasks"][0]["plain"]["scatter"])
    assert scatter[names.index("u"), names.index("v")] == pytest.approx(39 * np.cov(X.u, X.v)[0, 1])
    assert "LOWERED" in str(summarize(X.assign(**columns), y, "north", as_is=True, **OFF))


def test_a_withheld_cell_changes_nothing_in_the_file(tmp_path):
    X, y = plain(80)
    task, dose = np.arange(80) // 40, np.r_[np.zeros(40), np.where(ROW < 5, np.nan, WAVE)]
    files = [
        content(summarize(X.assign(dose=np.r_[secret, dose[1:]]), y, task, as_is=True), tmp_path)
        for secret in (7.5, 2.5)
    ]
    assert files[0] == files[1]


def test_the_order_of_the_rows_changes_nothing_in_the_file(tmp_path):
    """Otherwise two rounds from two exports of a table could withhold different columns."""
    rng = np.random.default_rng(0)
    X, y = 1.0 * (rng.random((40, 12)) < 0.12), rng.integers(2, size=40)
    first, *others = (
        content(summarize(X[order], y[order], family="logistic"), tmp_path)
        for order in (rng.permutation(40) for _ in range(4))
    )
    assert first["tasks"][0]["withheld"]
    assert others == [first] * 3


def test_a_larger_min_count_holds_for_combinations_too():
    X, y = plain()
    X = X.assign(ever=ROW < 20, now=ROW < 16)
    assert "Withheld" not in str(summarize(X, y, min_count=4))
    assert "Withheld" in str(summarize(X, y, min_count=5))


def test_a_site_with_many_columns_sends_as_many_as_it_may(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30, 50))).add_prefix("g")
    sent = [
        {
            term[0]
            for term, own in zip(file["terms"], np.diag(file["tasks"][0]["plain"]["scatter"]), strict=False)
            if own
        }
        for table, name in ((X, "north"), (X.iloc[:, ::-1], "north"), (X, "south"))
        for file in [content(summarize(table, rng.normal(size=30), name), tmp_path)]
    ]
    assert len(sent[0]) == 10
    assert sent[0] == sent[1] == sent[2]


@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
def test_a_site_with_two_events_sends_only_its_means(family, tmp_path):
    rng, site = np.random.default_rng(0), np.repeat(["large", "small"], [400, 100])
    X, time = pd.DataFrame(rng.normal(size=(500, 2)), columns=["u", "v"]), rng.uniform(1, 2, 500)
    event = np.r_[rng.random(400) < expit(2 * X.u[:400]), np.arange(100) < 2]
    summary = summarize(X, np.c_[time, event] if family == "cox" else 1 * event, site, family=family)
    small = content(summary, tmp_path)["tasks"][1]
    assert not np.array([small[own]["scatter"] for own in ("plain", "working")])[:, :2].any()
    model = TransferClassifier() if family == "logistic" else TransferRegressor(family=family)
    model.fit_summaries([summary])
    assert model.coef_[1, 0] > 0.2
    if family == "cox":
        assert not np.isin(time, small["baseline"][0]).any()
        assert 0.9 < model.predict_survival(0 * X[:1], [1.5], "small").item() < 1
    else:
        assert np.exp(model.intercept_[1]) == pytest.approx(0.02, rel=0.3)


@pytest.mark.parametrize(
    "rows", [{"offset": np.where(ROW == 0, -0.7, 0)}, {"sample_weight": 1 + 999 * (ROW == 0)}]
)
def test_a_row_that_its_offset_or_weight_singles_out_is_left_out(rows, tmp_path):
    X, y = plain()
    with pytest.warns(DataWarning, match="Left out 1 row"):
        (task,) = content(summarize(X, y, **rows), tmp_path)["tasks"]
    assert_allclose(task["plain"]["mean"][:2], X[1:].mean())


def test_a_row_whose_value_dwarfs_the_others_is_left_out(tmp_path):
    X, y = plain()
    (task,) = content(summarize(X.assign(dose=np.where(ROW, WAVE, 300)), y, as_is=True), tmp_path)["tasks"]
    assert_allclose(task["plain"]["mean"][:2], X[1:].mean())
    assert "withheld" not in task


def test_the_only_censored_row_is_left_out(tmp_path):
    X, y = plain()
    (task,) = content(summarize(X, np.c_[np.exp(y), ROW > 0], family="cox"), tmp_path)["tasks"]
    assert_allclose(task["plain"]["mean"][:2], X[1:].mean())
    assert "withheld" not in task


def test_only_too_few_people_are_refused():
    X, y = plain()
    with pytest.raises(InputError, match="True has only 2 rows"):
        summarize(X, y, ROW < 2)
    with pytest.raises(InputError, match="'north' has only 2 groups"):
        summarize(X, y, "north", groups=ROW % 2)


@pytest.mark.parametrize("people", [12, 40])
@pytest.mark.parametrize(("column", "given"), [("patient_id", False), ("code", False), ("code", True)])
def test_record_numbers_never_go_in_the_file(people, column, given, tmp_path):
    X, y = plain(5 * people)
    person = np.repeat(np.arange(people), 5)
    X[column], X["age"] = [f"MRN{7000 + k}" for k in person], 30.0 + person**2 % 47
    summary = summarize(X, y, "north", groups=X[column] if given else None)
    assert "MRN" not in json.dumps(content(summary, tmp_path)) + str(summary)


def test_with_groups_the_limits_count_people(tmp_path):
    X, y = plain(200)
    person = np.arange(200) // 5
    X["hiv"], X["smokes"] = person < 2, person % 8 == 3
    assert "withheld" not in content(summarize(X, y), tmp_path)["tasks"][0]
    assert content(summarize(X, y, groups=person), tmp_path)["tasks"][0]["withheld"] == ["'hiv'"]


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("poisson", ROW % 2),
        ("poisson", 1 + ROW % 2),
        ("binomial", ROW % 2),
        ("gamma", 1 + ROW),
        ("cox-efron", np.c_[1 + ROW % 7, ROW % 3 > 0]),
    ],
)
def test_a_model_cannot_choose_between_families(family, y):
    """Each family has slices of its own, and two sets of slices could differ by one row."""
    X, _ = plain()
    model = TransferRegressor("pooled", family=family).fit_summaries([summarize(X, y, family=family)])
    with pytest.raises(InputError, match="give it as family"):
        summarize(X, y, at=model)
    assert summarize(X, y, at=model, family=family).round == 2


def visits(people, column, kind, ageing=0):
    """Return five visits of each person. Only the first person has `rare`."""
    rng = np.random.default_rng(people)
    X, y = plain(5 * people)
    numbers, person = rng.choice(900_000, people, replace=False) + 100_000, np.repeat(np.arange(people), 5)
    labels = {
        "number": numbers,
        "short": np.arange(people),
        "text": np.char.add("R", numbers.astype(str)),
        "name": np.array(["".join(rng.choice([*"klmnopqr"], 7)) for _ in numbers]),
    }[kind]
    age = rng.permutation(60)[person] + 30 + ageing * np.tile(np.arange(5), people)
    return X.assign(**{column: labels[person]}, age=age, rare=1 * (person == 0)), y, person


@pytest.mark.parametrize(
    ("people", "column", "kind", "ageing"),
    [
        (4, "patient_id", "text", 0),
        (4, "mrn", "number", 0),
        (6, "PatientID", "short", 1),
        (6, "patient", "name", 1),
        (4, "ref", "text", 0),
        (40, "chart", "number", 0),
        (12, "record", "number", 1),
        (12, "ref", "name", 1),
        (40, "ref", "name", 1),
    ],
)
def test_a_column_of_people_is_the_groups_and_is_not_sent(people, column, kind, ageing, tmp_path):
    X, y, person = visits(people, column, kind, ageing)
    with pytest.warns(DataWarning, match=f"Took '{column}' as the groups"):
        file = content(summarize(X, y), tmp_path)
    declared = content(summarize(X.drop(columns=column), y, groups=person), tmp_path)
    assert "'rare'" in file["tasks"][0]["withheld"]
    assert file["terms"] == declared["terms"]
    assert_allclose(file["tasks"][0]["plain"]["scatter"], declared["tasks"][0]["plain"]["scatter"], atol=1e-9)


def test_a_short_number_that_tells_people_apart_makes_the_limits_count_them(tmp_path):
    X, y, _ = visits(40, "chart", "short")
    assert content(summarize(X, y), tmp_path)["tasks"][0]["withheld"] == ["'rare'"]
    assert "withheld" not in content(summarize(X, y, as_is="chart"), tmp_path)["tasks"][0]


@pytest.mark.parametrize(("name", "groups"), [("patient_id", np.arange(20)), ("ref", None)])
def test_a_few_names_are_not_sent_even_if_they_are_not_the_groups(name, groups, tmp_path):
    X, y, _ = visits(4, name, "name")
    file = content(summarize(X, y, groups=groups), tmp_path)
    assert name not in [column for column, *_ in file["terms"]]


STEP = np.arange(120) % 6


@pytest.mark.parametrize(
    "columns",
    [
        {"patient": np.where(STEP % 2, "inpatient", "outpatient")},
        {"patient": np.array(["in", "out", "day"])[STEP % 3]},
        {"student": STEP % 2},
        {"inc": np.array(["0-2500", "2500-5000", "5000-7500", "7500-10000", "10000-12500", "12500+"])[STEP]},
        {
            "pay": np.array(["<$1,000", "$1,000 to $1,999", "$2,000 to $2,999", "over 3000", "<500", "≥900"])[
                STEP
            ]
        },
        {"band": [f"({100 * k}, {100 * k + 100}]" for k in STEP], "middle": 100 * STEP + 50},
        {"build": np.array([*"ebfadc"])[STEP], "bmi": 15 + 5 * STEP + np.arange(120) / 25},
        {"grade": STEP, "points": STEP**2},
        {"loan": 10_000 + 2_500 * STEP},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_ordinary_columns_are_not_taken_for_people(columns):
    X, y = plain(120)
    with warnings.catch_warnings(action="error"):
        summarize(X.assign(**columns), y)


@pytest.mark.parametrize("outcome", [False, True])
@pytest.mark.parametrize(
    "male", [np.arange(200) % 2, np.where(np.arange(200) % 2, "m", "f")], ids=["flag", "text"]
)
def test_an_amount_that_one_person_of_a_level_has_is_not_sent(male, outcome, tmp_path):
    X, y = plain(200)

    def sums(treated):
        dose = np.zeros(200)
        dose[treated] = np.r_[35.71, np.linspace(28, 42, len(treated) - 1)]
        table = X.assign(male=male) if outcome else X.assign(male=male, dose=dose)
        own = content(summarize(table, dose if outcome else y), tmp_path)["tasks"][0]["plain"]
        return np.array(own["scatter"]) + 200 * np.outer(own["mean"], own["mean"])

    assert not np.isclose(sums([1, 0, 2, 4, 6]), 35.71).any()
    assert np.isclose(sums([1, 3, 5, 0, 2, 4]), 35.71 + 28 + 31.5).any()


def test_a_common_amount_costs_only_the_row_that_it_gives_away(tmp_path):
    (X, y), row = plain(200), np.arange(200)
    X = X.assign(asthma=1 * (row % 40 == 0), dose=np.where(row < 40, 20.5 + row, 0))
    (task,) = content(summarize(X, y), tmp_path)["tasks"]
    assert_allclose(task["plain"]["mean"][:4], X[1:].mean())


def test_the_mean_of_a_withheld_amount_is_no_one_s_value(tmp_path):
    X, y = plain()
    X = X.assign(male=ROW % 2, dose=np.r_[28.5, 35.5, 42.5, np.zeros(37)])
    assert content(summarize(X, y), tmp_path)["tasks"][0]["plain"]["mean"][3] == 0


@pytest.mark.parametrize("varies_somewhere", [False, True])
def test_a_withheld_level_does_not_take_the_effect_of_the_holes(varies_somewhere):
    """Level c is common only at a site that withholds the column. Elsewhere it counts as empty."""
    rng, tables = np.random.default_rng(0), []
    for site in range(12):
        kind = np.r_[["c"] * (4 if varies_somewhere and site == 1 else 2), [*"ddeeff"], [*"ab"] * 50][:100]
        tables.append(pd.DataFrame({"kind": kind, "u": rng.normal(size=100), "site": site}))
    tables[0] = pd.DataFrame({"kind": [*"aaabbbccc"], "u": rng.normal(size=9), "site": 0})
    X = pd.concat(tables, ignore_index=True)
    site, mean = X.pop("site"), X.u + 3 * X.kind.isin([*"def"])
    summary = summarize(X, mean + rng.normal(size=len(X)), site, rows_per_feature=5)
    predicted = TransferRegressor().fit_summaries([summary]).predict(X, site)
    assert abs(predicted - mean)[X.kind == "c"].max() < 3


def test_a_column_that_every_site_withholds_gets_no_coefficient():
    """Its means predict the sites' outcomes, but say nothing of a row's."""
    rng, site = np.random.default_rng(0), np.repeat(np.arange(40), 8)
    X = pd.DataFrame(rng.normal(size=(320, 3)), columns=[*"uvw"])
    y = X.u + 5 * X.w.groupby(site).transform("mean") + rng.normal(size=320)
    model = TransferRegressor("hierarchical").fit_summaries([summarize(X, y, site)])
    assert model.coef_[:, 0].all()
    assert not model.coef_[:, 2].any()


def test_a_model_of_summaries_reports_a_slip_in_a_skewed_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"depression": rng.gamma(0.7, 1.25, 900)})
    model = TransferRegressor().fit_summaries([summarize(X, X.depression + rng.normal(size=900))])
    with warnings.catch_warnings(action="error"):
        model.predict(pd.DataFrame({"depression": [15.0]}))
    with pytest.warns(UnusualRowWarning, match="'depression' is 50"):
        model.predict(pd.DataFrame({"depression": [50.0]}))
