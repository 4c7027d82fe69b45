"""Terms: the features that a model learns for a column, and keeps without the plugin."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectFromModel

from kinlasso import TransferRegressor, UnusualRowWarning, load
from kinlasso.plugin import Column, InputError, Knots, Levels, Line, Product, Term
from kinlasso_plugins.terms import Curve

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": RNG.uniform(20, 80, 200),
        "dose": RNG.choice([2, 5, 10], 200),
        "sex": RNG.choice(["f", "m"], 200),
    }
)
NOISE = RNG.normal(0, 0.05, 200)
Y = ((TABLE.age - 50) / 20) ** 2 + NOISE


class BySex(Term):
    takes = "numbers", "levels"

    def learn(self, number, text):
        return [Product(Line(number.name), Levels(text.name, text.levels, np.array([[-1.0], [1.0]]), "sign"))]


class Clipped(Term):
    def learn(self, column):
        return [Knots(column.name, np.array([30.0, 60.0]), np.array([[30.0], [60.0]]), "clipped")]


def fit(terms, X=TABLE, y=Y, **settings):
    params = {"lambda_task": 1e-5}
    return TransferRegressor("separate", params=params, terms=terms, **settings).fit(X, y)


def test_a_curve_spans_the_linear_splines_on_its_knots():
    model = fit({"age": Curve(knots=5)}, TABLE[["age"]], tol=1e-10)
    knots = Curve(knots=5).learn(Column("age", TABLE.age.to_numpy(), np.ones(200)))[1].knots
    hats = np.column_stack([TABLE.age, *(np.interp(TABLE.age, knots, unit) for unit in np.eye(5))])
    design = np.c_[np.ones(200), model.design_matrix(TABLE[["age"]])]
    assert_allclose(hats @ np.linalg.lstsq(hats, design)[0], design, atol=1e-9)
    assert np.linalg.matrix_rank(design) == 5
    assert_allclose(model.predict(TABLE), design @ np.linalg.lstsq(design, Y)[0], atol=1e-3)
    assert model.score(TABLE, Y) > 0.95


@pytest.mark.parametrize(
    "values", [RNG.lognormal(size=300), 1e9 + RNG.random(300), RNG.poisson(1, 300) * 1.0]
)
def test_a_curve_is_centred_free_of_its_line_and_counts_weights_as_rows(values):
    counts = RNG.integers(1, 4, len(values))
    _, curve = Curve().learn(Column("x", values, counts * 1.0))
    rows = np.repeat(values, counts)
    features, line = curve.evaluate({"x": rows}), rows.clip(*curve.knots[[0, -1]]) - curve.knots[0]
    assert_allclose(np.c_[np.ones(len(rows)), line].T @ features / len(rows), 0, atol=1e-7)
    assert_allclose(features.var(axis=0).sum(), 1)
    assert_allclose(Curve().learn(Column("x", rows, np.ones(len(rows))))[1].table, curve.table, atol=1e-7)
    assert (values % 1 == 0).all() or not np.isin(curve.knots, values).any()


def test_a_column_of_two_values_keeps_its_line():
    assert list(fit({"dose": "curve"}, TABLE[["dose"]].clip(upper=5)).coef_names_) == ["dose"]


def test_a_terms_features_are_one_group_and_go_by_its_column():
    model = fit(
        {"age": "curve", "dose": "curve"}, penalty="group", forced="dose", penalty_weights={"age": np.inf}
    )
    names = pd.Series(model.coef_names_)
    assert_array_equal(model.coef_[0, :9] != 0, names[:9].str.startswith("dose"))
    y = TABLE.age / 20 + NOISE
    grouped = TransferRegressor(
        "separate", params={"lambda_task": 0.1}, penalty="group", terms={"age": "curve"}
    )
    assert_array_equal(grouped.fit(TABLE, y).coef_[0] != 0, [True] * 7 + [False] * 3)


def test_levels_reads_numbers_as_labels():
    model = fit({"dose": "levels", "age": "line"}, y=(TABLE.dose == 5) + NOISE)
    assert list(model.coef_names_) == ["age", "dose=2", "dose=5", "dose=10", "sex=f", "sex=m"]
    assert_allclose(model.predict(TABLE.astype({"dose": float})), TABLE.dose == 5, atol=0.05)


def test_terms_that_are_not_installed_predict_from_a_file(tmp_path):
    model = fit({("age", "sex"): BySex(), "age": Clipped()})
    model.save(tmp_path / "model")
    loaded, sign = load(tmp_path / "model"), np.where(TABLE.sex == "m", 1, -1)
    assert list(loaded.coef_names_[:3]) == ["age (clipped 1)", "age:sex (sign 1)", "dose"]
    assert_allclose(loaded.design_matrix(TABLE)[:, :2], np.c_[TABLE.age.clip(30, 60), TABLE.age * sign])
    assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))


def test_a_pair_needs_both_its_columns():
    out = {"sex": 1e9, "dose": np.inf}
    model = fit({("age", "sex"): BySex()}, y=TABLE.age * (TABLE.sex == "m"), penalty_weights=out)
    assert_array_equal(model.predict(TABLE[["age", "sex"]]), model.predict(TABLE))
    with pytest.raises(InputError, match="missing: 'sex'"):
        model.predict(TABLE[["age", "dose"]])


def test_an_empty_cell_or_a_slip_gets_the_mean_of_every_feature():
    ages = TABLE[["age"]]
    model = fit({"age": "curve"}, ages)
    means = model.design_matrix(ages).mean(axis=0)
    with pytest.warns(UserWarning, match="Filled 1 empty cell: 1 in 'age'"):
        assert_allclose(model.design_matrix(ages[:1].assign(age=np.nan))[0], means, atol=0.1)
    with pytest.warns(UnusualRowWarning, match="'age' is -9999.*taken as empty"):
        assert_allclose(model.predict(ages[:1].assign(age=-9999)), Y.mean(), atol=0.1)


def test_an_array_takes_terms_by_position():
    X = TABLE[["dose", "age"]]
    assert_allclose(fit({1: "curve"}, X.to_numpy()).coef_, fit({"age": "curve"}, X).coef_, atol=1e-9)


class Foreign(Term):
    def learn(self, column):
        return [Line("dose")]


@pytest.mark.parametrize(
    ("terms", "X", "message"),
    [
        ({"agee": "curve"}, TABLE, "unknown column 'agee'. The nearest is 'age'"),
        ({"age": "curves"}, TABLE, "No term is called 'curves'"),
        ({"age": Curve}, TABLE, "neither a term"),
        ({"sex": "curve"}, TABLE, "'curve' takes numbers, but 'sex' holds text"),
        ({("age", "dose"): "curve"}, TABLE, "takes one column"),
        ({"age": BySex()}, TABLE, "takes a pair"),
        ({"age": "curve", 0: "line"}, TABLE, "two entries"),
        ({"age": Foreign()}, TABLE, "of its own columns"),
        ({0: "levels"}, np.c_[TABLE.dose], "only a data frame"),
        ({0: "curve"}, sparse.csr_array(np.c_[TABLE.age]), "needs a dense X"),
    ],
)
def test_a_wrong_term_is_refused(terms, X, message):
    with pytest.raises(InputError, match=message):
        fit(terms, X)


def test_settings_that_assume_lines_refuse_other_terms():
    with pytest.raises(InputError, match=r"age \(curve 1\)"):
        fit({"age": "curve"}, bounds={"age": (0, None)})


@pytest.mark.parametrize(
    ("knots", "table"), [([2, 1], [[0], [1]]), ([1, 2], [[0]]), ([1, 2], [[0], [np.nan]])]
)
def test_knots_must_rise_and_have_finite_features(knots, table):
    with pytest.raises(ValueError, match="'x'"):
        Knots("x", np.array(knots), np.array(table))


def test_a_selector_judges_a_term_by_its_columns():
    X = np.c_[TABLE.age, NOISE[::-1], TABLE.dose]
    model = TransferRegressor("separate", params={"lambda_task": 0.05}, terms={0: "curve"})
    assert SelectFromModel(model, threshold=1e-9).fit(X, Y).get_support().tolist() == [True, False, False]


def test_a_pair_is_important_for_both_its_columns():
    y = (TABLE.age - 50) * np.where(TABLE.sex == "m", 1, -1)
    model = fit({("age", "sex"): BySex()}, y=y, penalty_weights={"sex": 1e9})
    assert model.feature_importances_[2] == pytest.approx(abs(model.coef_[0, 1])) != 0


def test_a_model_of_an_array_lends_its_lines_to_a_fit_with_a_curve():
    X = TABLE[["age", "dose"]].to_numpy()
    lender = fit(None, X)
    model = TransferRegressor("offset", params={"kappa": 1, "lambda_task": 0.1}, terms={0: "curve"})
    model.set_params(pretrained=lender).fit(X, Y)
    assert_allclose(model.pooled_coef_[[0, -1]], lender.pooled_coef_)


@pytest.mark.parametrize("out", [0, 1])
def test_a_column_that_is_kept_out_takes_its_pairs_with_it(out):
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = TransferRegressor("pooled", terms={(0, 1): "pair"}, penalty_weights={out: np.inf}, cv=2)
    assert model.fit(X, X.prod(axis=1) + X.sum(axis=1)).feature_importances_[out] == 0
