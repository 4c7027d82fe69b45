"""Models with curves and pairs, as their table, their figures and a borrower see them."""

import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RegularGridInterpolator
from scipy.special import expit
from sklearn.base import clone
from typer.testing import CliRunner

from kinlasso import TransferClassifier, TransferRegressor, compare, evaluate, load, plots
from kinlasso._cli import app
from kinlasso.plugin import Knots, Levels, Product, Term


class Ramps(Term):
    takes = ("numbers", "any")

    def learn(self, *columns):
        return [Product(*map(self.form, columns))]

    def form(self, column):
        if column.levels:
            return Levels(column.name, column.levels)
        knots = np.quantile(column.values, [0.1, 0.5, 0.9]).round(1)
        return Knots(column.name, knots, np.array([[-1.0, 0], [0, 1], [1, 0]]), "ramp")


def patients(n, seed, wards="abc"):
    rng = np.random.default_rng(seed)
    age, dose, ward = rng.uniform(20, 80, n), rng.normal(5, 1, n), rng.choice([*wards], n)
    task = rng.choice(["north", "south"], n)
    bend = ((age - 50) / 15) ** 2 * np.where(task == "north", 1, 0.7)
    eta = bend + (age - 50) * (dose - 5) / 20 + (dose - 5) * (ward == "b")
    return pl.DataFrame({"age": age, "dose": dose, "ward": ward}), eta + rng.normal(0, 0.3, n), task


X, Y, TASK = patients(300, 0)
NEW, NEW_Y, NEW_TASK = patients(60, 1)
TERMS = {"age": "curve", ("age", "dose"): Ramps(), ("dose", "ward"): Ramps()}


@pytest.fixture(scope="module")
def model():
    return TransferRegressor("offset", terms=TERMS, cv=3).fit(X, Y, TASK)


def as_frame(table):
    return pl.DataFrame({name: column.tolist() for name, column in table.items()})


def by_hand(table, age, dose, ward):
    def rows(pattern):
        return table.filter(pl.col("feature").str.contains(pattern))

    b = dict(table.select("feature", "coefficient").rows())
    eta = b.get("(intercept)", 0) + b["age"] * age + b["dose"] * dose + b[f"ward={ward}"]
    for x, own in (age, rows(r"^age \(curve")), (dose, rows(f":ward={ward}")):
        eta += np.interp(x, own["knot"], own["coefficient"])
    pair = rows(r"^age.*:dose")
    grid = [pair[name].unique().sort().to_numpy() for name in ("knot", "second_knot")]
    inside = [np.clip(x, knots[0], knots[-1]) for x, knots in zip((age, dose), grid, strict=True)]
    return eta + RegularGridInterpolator(grid, pair["coefficient"].to_numpy().reshape(3, 3))(inside).item()


def test_the_table_alone_scores_a_row(model):
    table = as_frame(model.coef_table()).filter(task="south")
    assert table["feature"].is_unique().all()
    assert_allclose([by_hand(table, *row) for row in NEW.rows()], model.predict(NEW, "south"))


def test_the_table_describes_the_event():
    ill = np.where(Y > 1, "ill", "well")
    model = TransferClassifier("pooled", terms=TERMS, event_value="ill", cv=3).fit(X, ill, TASK)
    table = as_frame(model.coef_table()).filter(task="south")
    risks = expit([by_hand(table, *row) for row in NEW.rows()])
    assert_allclose(risks, model.predict_proba(NEW, "south")[:, 0])


def test_the_table_gives_a_survival_curve():
    y = np.c_[np.exp(-Y) * np.random.default_rng(0).exponential(size=300), np.arange(300) % 4 > 0]
    model = TransferRegressor("pooled", family="cox", terms=TERMS, cv=3).fit(X, y, TASK)
    table = as_frame(model.coef_table()).filter(task="south")
    steps = table.filter(pl.col("feature").str.starts_with("(baseline"), pl.col("knot") <= 0.3)
    survival = np.exp(-np.exp([steps["coefficient"][-1] + by_hand(table, *row) for row in NEW.rows()]))
    assert_allclose(survival, model.predict_survival(NEW, times=[0.3], task="south")[:, 0])


def test_the_figure_draws_what_the_model_predicts(model):
    alone = TransferRegressor("separate", terms={"age": "curve"}, cv=3).fit(X, Y, TASK)
    for line, task in zip(plots.curves(alone).axes[0].lines, alone.tasks_, strict=False):
        rows = pl.DataFrame({"age": line.get_xdata(), "dose": 5.0, "ward": "a"})
        assert np.ptp(alone.predict(rows, task) - line.get_ydata()) < 1e-9 < 1 < np.ptp(line.get_ydata())
    figure = plots.curves(model)
    figure.savefig(io.BytesIO())
    pair = next(axes for axes in figure.axes if axes.get_ylabel() == "dose").collections[0].get_array()
    assert pair[0, 0] + pair[-1, -1] > 2 + pair[0, -1] + pair[-1, 0]
    names = {label.get_text() for label in plots.coefficients(model).axes[0].get_yticklabels()}
    assert "age (its line)" in names <= {"age (its line)", "dose", "ward=a", "ward=b", "ward=c"}
    with pytest.raises(ValueError, match="is linear"):
        plots.curves(TransferRegressor("pooled", cv=3).fit(X, Y))


@pytest.mark.filterwarnings("ignore:.*pretrained")
@pytest.mark.parametrize("several", [False, True])
def test_curves_and_pairs_are_lent_with_their_own_knots(model, several, tmp_path):
    few, y, _ = patients(25, 2, wards="bc")
    test, truth, _ = patients(200, 3, wards="bc")
    borrower = TransferRegressor("offset", pretrained=[model, {"dose": 1}] if several else model, cv=3)
    predicted = borrower.fit(few[:, ::-1], y).predict(test)
    assert np.mean((predicted - truth) ** 2) < 0.2 * truth.var()
    borrower.save(tmp_path / "m.kin")
    assert_allclose(clone(load(tmp_path / "m.kin")).fit(few, y).predict(test), predicted, atol=0.3)


def test_a_linear_fit_says_what_it_cannot_borrow(model):
    with pytest.warns(UserWarning, match="leaves out the pretrained model's curves and pairs: 'age'"):
        TransferRegressor("offset", pretrained=model, terms="lines", cv=3).fit(NEW, NEW_Y)
    lender = {"dose": 1, "age (curve 1)": 9, "age (curve at 40)": 9, "dose:age (ramp 1)": 9}
    with pytest.warns(UserWarning, match="without the curves and pairs of 'age'"):
        borrower = TransferRegressor("offset", pretrained=lender, terms=TERMS, cv=3).fit(NEW, NEW_Y)
    assert set(borrower.coef_names_[borrower.pooled_coef_ != 0]) <= {"dose"}


def test_a_recalibrated_model_keeps_its_curves(model):
    adapted = model.recalibrate(NEW, NEW_Y + 3, task="east")
    found = evaluate(adapted, X[:40].with_columns(pl.col("age") + 0.1), Y[:40] + 3, task="east").table
    assert found["estimate"][found["measure"] == "r2"][-1] > 0.8


def test_transfer_gets_no_credit_for_curves():
    verdict = compare(X, Y, TASK, ["separate", "hierarchical"], cv=2).verdict
    assert verdict.startswith("Transfer and curves together helped")


def test_the_commands_name_a_curve_and_not_its_basis(tmp_path, monkeypatch):
    def run(command):
        result = CliRunner().invoke(app, command.split())
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    X.with_columns(y=Y, site=TASK).write_csv("data.csv")
    fit = "fit data.csv --y y --task site --cv 3 -o m.kin"
    assert "Curves" not in run(f"{fit} --terms lines")
    said = run(f"{fit} --strategy pooled --terms age=curve")
    assert "Curves    age" in said
    assert "~age" in said
    assert "curve 1" not in said
    assert run("coef m.kin --no-zeros").count("age (curve at") == 18
    run("report m.kin -o m.html")
    page = (tmp_path / "m.html").read_text()
    assert "Curves and pairs" in page
    assert "curve 1" not in page
