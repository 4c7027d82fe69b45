"""Each rule about suspect data gives the model of the table as it was meant, and spares clean tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import KFold

from kinlasso import TransferClassifier, TransferRegressor, UnusualRowWarning, compare, load
from kinlasso._errors import recorded
from kinlasso.plugin import InputError

N = 90
FIXED = {"strategy": "pooled", "params": {"lambda_pool": 0.02}}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(30, 81, N), "z": rng.normal(size=N)}, dtype=float)
    frame["crp"], frame["smoker"] = rng.lognormal(size=N).round(2), rng.integers(0, 2, N).astype(float)
    frame["site"] = np.repeat(["Basel", "Bern", "Genf"], N // 3)
    return frame.assign(y=2 * frame.z + frame.age / 10 + frame.crp + frame.smoker + rng.normal(size=N))


def fit(frame, kind=TransferRegressor, **settings):
    """Return the model and its messages."""
    with recorded() as caught:
        model = kind(**FIXED | settings).fit(frame.drop(columns=["y", "site"]), frame.y, frame.site)
    return model, " ".join(str(one.message) for one in caught)


def with_cells(table, column, value, rows=(3, 40)):
    return table.assign(**{column: table[column].mask(table.index.isin(rows), value)})


@pytest.mark.parametrize(
    ("column", "code"),
    [
        *[("age", -9999), ("age", 999), ("age", -9), ("age", -1), ("z", -99), ("z", -200), ("crp", -1)],
        *[("smoker", 99), ("smoker", -9), ("y", -999), ("y", -200), ("y", 9999)],
    ],
)
def test_a_code_is_an_empty_cell(table, column, code):
    coded = with_cells(table, column, code)
    given = coded.copy()
    model, said = fit(coded)
    assert_allclose(model.coef_, fit(with_cells(table, column, np.nan))[0].coef_)
    assert f"{code} in {column!r} (2 cells)" in said
    assert coded.equals(given)


def test_several_codes_in_text_and_in_most_of_a_task(table):
    coded = with_cells(with_cells(table, "age", 998, [50]), "age", -9999, range(28))
    expected = fit(with_cells(table, "age", np.nan, [50, *range(28)]))[0]
    assert_allclose(fit(coded.astype({"age": str}))[0].coef_, expected.coef_)


@pytest.mark.filterwarnings("ignore:Filled")
@pytest.mark.parametrize("seen_at_fit", [True, False])
@pytest.mark.parametrize(("column", "value"), [("age", -9999), ("z", 999), ("crp", -200), ("age", 63000)])
def test_a_code_or_slip_is_empty_at_predict(table, tmp_path, seen_at_fit, column, value):
    fit(with_cells(table, column, value) if seen_at_fit else table)[0].save(tmp_path / "m.kin")
    model = load(tmp_path / "m.kin")
    with recorded() as caught:
        found = model.predict(pl.from_pandas(with_cells(table, column, value)[3:4]), "Bern")
    assert_allclose(found, model.predict(with_cells(table, column, np.nan)[3:4], "Bern"))
    assert seen_at_fit or isinstance(caught[0].message, UnusualRowWarning)


@pytest.mark.parametrize("column", ["age", "z", "crp"])
def test_a_slip_in_a_feature_is_an_empty_cell(table, column):
    row = (table[column].abs() - table[column].abs().median()).abs().idxmin()
    model, said = fit(with_cells(table, column, 1000 * table[column][row], [row]))
    assert_allclose(model.coef_, fit(with_cells(table, column, np.nan, [row]))[0].coef_)
    assert "far from all others" in said


def test_a_slip_in_y_is_refused_only_under_least_squares(table):
    slipped = with_cells(table.assign(y=table.y.abs().round() + 1), "y", 7000, [17])
    with pytest.raises(InputError, match=r"7000 in 'y'.*huber.*as_is"):
        fit(slipped)
    for settings in [{"family": f} for f in ("huber", "gamma", "tweedie", "poisson")] + [{"as_is": "y"}]:
        model, said = fit(slipped, **settings)
        assert (said, model._model.rows.sum()) == ("", N)


def test_a_task_whose_y_is_in_other_units_has_no_slips(table):
    table.loc[:2, ["site", "y"]] = "Chur", 7000.0
    table.loc[1, "y"] = 9000
    assert fit(table)[0]._model.rows.sum() == N


def test_a_code_among_classes_is_no_class(table):
    classes = with_cells(table.assign(y=(table.y > 7).astype(int)), "y", -9999)
    assert fit(classes, TransferClassifier)[0].classes_.tolist() == [0, 1]


def test_as_is_and_arrays_keep_every_number(table):
    odd = with_cells(with_cells(table, "age", -9999), "z", 555.0, [9]).assign(id=np.arange(N))
    X = odd.drop(columns=["y", "site"]).to_numpy()
    expected = TransferRegressor(**FIXED).fit(X, odd.y.to_numpy(), odd.site.to_numpy())
    for as_is in True, ["age", "z", "id"]:
        model, said = fit(odd, as_is=as_is)
        assert_allclose(model.coef_, expected.coef_)
        assert_allclose(model.predict(odd, odd.site), expected.predict(X, odd.site))
        assert not said
    with pytest.raises(InputError, match=r"as_is names the unknown column 'agee'.*'age'"):
        fit(odd, as_is="agee")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", np.arange(N) ** 2),
        ("n", np.arange(N) + 1000),
        ("RecordNo", 7 * np.arange(N)),
        ("note", [f"person {k % 60}" for k in range(N)]),
    ],
)
def test_an_identifier_is_left_out(table, tmp_path, name, values):
    table = table.sort_values("y")
    model, said = fit(table.assign(**{name: values}))
    assert_allclose(model.coef_, fit(table)[0].coef_)
    assert repr(name) in said
    model.save(tmp_path / "m.kin")
    assert b"person" not in (tmp_path / "m.kin").read_bytes()
    assert len(model.predict(table, table.site)) == N


@pytest.mark.parametrize("factor", [88, 1 / 88, 18])
@pytest.mark.parametrize("column", ["age", "z"])
def test_a_column_in_other_units_in_one_task_is_refused(table, column, factor):
    table.loc[table.site == "Bern", column] *= factor
    with pytest.raises(InputError, match=f"other units.*{column!r} in 'Bern'.*as_is"):
        fit(table)
    assert column in fit(table, as_is=column)[0].coef_names_


@pytest.mark.parametrize("seed", range(3))
def test_ordinary_columns_are_left_alone(table, seed):
    rng = np.random.default_rng(seed)
    columns = {
        "old": np.r_[99, 98, 99, rng.integers(60, 98, N - 3)],
        "sign": rng.integers(-1, 2, N),
        "children": np.r_[9, 9, 2, rng.poisson(0.6, N - 3).clip(max=2)],
        "rare": np.eye(N)[0],
        "bolus": 99 * rng.integers(0, 2, N),
        "dose": np.tile(np.arange(1, 31), 3),
        "year": np.arange(N) + 1930,
        "price": rng.choice([9, 49, 199, 999], N),
        "winnings": np.where(rng.random(N) < 0.6, -1, rng.gamma(2, size=N)),
        "drug_id": rng.integers(1, 5, N),
        "county": [f"county {k}" for k in rng.integers(0, 25, N)],
        "size": np.repeat([20, 400, 9000], N // 3),
    }
    columns |= {f"skewed{j}": rng.lognormal(0, 1.5, N) for j in range(20)}
    columns |= {f"count{j}": rng.negative_binomial(0.5, 0.1, N) for j in range(20)}
    columns |= {f"claim{j}": (rng.random(N) < 0.25) * rng.lognormal(5, 1.5, N).round() for j in range(20)}
    columns |= {f"rank{j}": rng.permutation(N) for j in range(5)}
    assert fit(pd.concat([table, pd.DataFrame(columns)], axis=1))[1] == ""


def test_a_small_positive_code_is_kept_and_named(table):
    coded = with_cells(table, "smoker", 9)
    model, said = fit(coded)
    assert_allclose(model.coef_, fit(coded, as_is=True)[0].coef_)
    assert "--na 9" in said


def held_out_r2(X, y, task, **arguments):
    with recorded():
        error = compare(X, y, task, ["pooled"], **{"cv": 5} | arguments).error["pooled"]
    return 1 - error / np.var(y)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_noise_with_every_row_twice_predicts_nothing(form):
    rng, twice = np.random.default_rng(0), np.tile(np.arange(60), 2)
    X, y, task = form(rng.normal(size=(60, 200))[twice]), rng.normal(size=60)[twice], twice % 2
    assert held_out_r2(X, y, task) < 0.1
    assert held_out_r2(X, y, task, as_is=True) > 0.4
    assert held_out_r2(X, y, task, cv=KFold(3, shuffle=True, random_state=0)) < 0.1


@pytest.mark.parametrize("deterministic", [False, True])
def test_rows_that_are_equal_by_chance_are_not_grouped(deterministic):
    rng = np.random.default_rng(0)
    kind = rng.integers(0, 12, 600)
    X = np.c_[np.eye(12)[kind], rng.integers(0, 2, 600)] if deterministic else rng.normal(size=(12, 9))[kind]
    y = kind % 2 if deterministic else rng.random(600) < 0.3
    with recorded() as caught:
        TransferClassifier(**FIXED).fit(X, y)
    assert not caught


@pytest.mark.parametrize(("name", "label"), [("patient_id", "P{}".format), ("Subject", int), ("mrn", int)])
def test_noise_with_five_visits_each_predicts_nothing(name, label):
    rng, person = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    X = pd.DataFrame(rng.normal(size=(40, 50))[person] + 0.1 * rng.normal(size=(200, 50))).add_prefix("x")
    X[name], y = list(map(label, person)), rng.normal(size=40)[person] + 0.2 * rng.normal(size=200)
    assert held_out_r2(X, y, person % 2) < 0.15
    assert held_out_r2(X, y, person % 2, as_is=name) > 0.6
    with pytest.raises(InputError, match=f"divides one of the groups.*{name!r}.*as_is"):
        held_out_r2(X, y, person % 2, cv=KFold(3, shuffle=True, random_state=0))


def test_an_id_of_the_tasks_is_not_taken_for_groups():
    rng, school = np.random.default_rng(0), np.repeat(np.arange(12), 8)
    X = pd.DataFrame({"x": rng.normal(size=96), "school_id": 100 + school})
    with pytest.warns(match="Left out column 'school_id'"):
        assert TransferRegressor("pooled").fit(X, 3 * X.x + rng.normal(size=96), school).coef_.min() > 2


def test_spellings_of_a_word_are_one_label(table):
    table["sex"] = np.where(table.pop("smoker"), "Male", "Female")
    table["y"] = np.where(table.y > 7, "yes", "no")
    odd = table.copy()
    for column in "sex", "site", "y":
        odd.loc[::7, column] = odd[column].str.swapcase()
    (model, said), expected = fit(odd, TransferClassifier), fit(table, TransferClassifier)[0]
    assert model.coef_names_.tolist() == expected.coef_names_.tolist()
    assert_allclose(model.predict_proba(odd, odd.site), expected.predict_proba(table, table.site))
    assert model.score(odd, odd.y, task=odd.site) == expected.score(table, table.y, task=table.site)
    assert "'bASEL' as 'Basel'" in said


def test_genotypes_groups_and_columns_taken_as_they_are_keep_their_case(table):
    table["one"], table["two"] = ["Aa", "AA", "aa"] * 30, ["AABB", "aabb", "AaBb"] * 30
    table["sex"] = ["Male", "male"] * 45
    table["y"] += 5 * (table.sex == "male")
    model, said = fit(table, as_is="sex")
    assert (len(model.coef_names_), said) == (12, "")
    predicted = model.predict(table.iloc[[0, 0]].assign(sex=["Male", "male"]), "Bern")
    assert predicted[1] - predicted[0] == pytest.approx(5, abs=0.7)
    assert len(set(model._observe(table[["z", "sex"]], table.y, groups=table.sex).groups)) == 2


@pytest.mark.parametrize(
    ("code", "share", "dtype"),
    [
        (-999.9, 0.05, "float32"),
        (-999.25, 0.1, float),
        (-32768, 0.1, float),
        (1e20, 0.1, float),
        (-200, 0.3, float),
    ],
)
def test_an_instruments_code_is_an_empty_cell(table, code, share, dtype):
    table["z"], rows = (50 + 3 * table.z).astype(dtype), range(0, N, round(1 / share))
    found = fit(with_cells(table, "z", np.dtype(dtype).type(code), rows))[0]
    assert_allclose(found.coef_, fit(with_cells(table, "z", np.nan, rows))[0].coef_)


def test_a_code_among_signs_weights_and_censored_times(table):
    signs = table.assign(smoker=2 * table.smoker - 1)
    assert_allclose(*(fit(with_cells(signs, "smoker", cell))[0].coef_ for cell in (-9999, np.nan)))
    with pytest.raises(InputError, match="sample_weight holds 99999"):
        TransferRegressor(**FIXED).fit(
            table[["z"]], table.y, sample_weight=with_cells(table, "age", 99999).age
        )
    y = pd.DataFrame({"time": np.where(table.smoker, table.age, 999), "event": table.smoker})
    with pytest.raises(InputError, match=r"999 in 'time'.*last seen"):
        TransferRegressor(family="cox", **FIXED).fit(table[["z"]], y)


def test_a_tiny_task_in_other_units_harms_no_other(table):
    table.loc[:2, "site"] = "Chur"
    found = fit(table.assign(age=table.age * np.where(table.site == "Chur", 1000, 1)))[0]
    assert_allclose(found.coef_, fit(with_cells(table, "age", np.nan, range(3)))[0].coef_)


def test_the_y_of_a_few_new_rows_is_judged_by_the_training_rows(table):
    model, new = fit(table)[0], table[:6].assign(age=lambda t: t.age + 1)
    with recorded():
        found, expected = (model.recalibrate(new, with_cells(new, "y", y).y, "Chur") for y in (-9999, np.nan))
    assert_allclose(found.intercept_, expected.intercept_)
    with pytest.raises(InputError, match=r"3456\.7 in 'y'"):
        model.recalibrate(new, with_cells(new, "y", 3456.7).y, "Chur")


@pytest.mark.parametrize("name", ["Patient No.", "subject#", "RID", "idnum", "child", "PatientID"])
def test_the_usual_names_of_an_identifier(table, name):
    assert f"Took {name!r} as the groups" in fit(table.assign(**{name: np.arange(N) // 3}))[1]


def test_columns_that_resemble_suspects_are_left_alone(table):
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(10, 25, N) for name in ("PT", "id_score", "children")}
    columns |= {"week_number": range(N), "ageMonths": range(N), "county": [f"c{k % 50}" for k in range(N)]}
    columns |= {"price": rng.choice([9.99, 19.99, 29.99, 99.99], N), "fee": rng.choice([10, 20, 30, 99], N)}
    columns |= {"rh": ["DCe", "Dce", "dce"] * 30, "p53": ["Cys/Cys", "Cys/cys"] * 45}
    assert fit(table.assign(**columns))[1] == ""


def test_a_table_that_was_appended_twice_with_a_mark(table):
    assert "They add 90 rows" in fit(pd.concat([table.assign(load="old"), table.assign(load="new")]))[1]


def test_compare_refuses_a_lender_that_has_seen_its_rows(table):
    X = table.drop(columns=["y", "site"])
    with pytest.raises(InputError, match="pretrained model was fitted to many of these rows"):
        compare(X, table.y, table.site, ["offset"], pretrained=fit(table)[0])
