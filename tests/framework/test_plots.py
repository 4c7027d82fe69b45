import copy
import dataclasses
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from kinlasso import TransferRegressor, compare, plots
from kinlasso._input.schema import Schema
from kinlasso._model.training import Training
from kinlasso.plugin import Factors, Panels, Scales, Transfers

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 5)) * [1, 100, 0.01, 1, 1]
TASK = np.repeat(["$\\nonsense{$", "_b", "c"], 30)
Y = X @ [1, 0.02, -300, 0, 0] + (TASK == "c") * X[:, 3] + RNG.normal(size=90)


@pytest.fixture(scope="module")
def joint():
    return TransferRegressor("joint", cv=3).fit(X, Y, TASK)


def altered(fitted, *parts, **fields):
    other = copy.copy(fitted)
    kept = fitted._model.parts.without(Training)  # It describes the fit's own tasks and features.
    other._model = dataclasses.replace(fitted._model, parts=kept.adding(*parts), **fields)
    return other


def labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_errors_shows_each_task_as_a_share_of_separate():
    found = compare(X, Y, TASK, ["pooled", "separate", "trans-lasso"], cv=2)
    figure = plots.errors(found)
    overall, by_task = figure.axes
    assert_allclose([bar.get_height() for bar in overall.patches], list(found.error.values()))
    for line, name in zip(by_task.lines[1:], ["pooled", "trans-lasso"], strict=True):
        shares = [error / found.by_task["separate"][task] for task, error in found.by_task[name].items()]
        assert_allclose(line.get_ydata(), shares)
    figure.savefig(io.BytesIO())  # a name taken for a formula would fail here

    nothing = {name: dict.fromkeys(own, 0.0) for name, own in found.by_task.items()}
    perfect = plots.errors(dataclasses.replace(found, by_task=nothing))
    perfect.savefig(io.BytesIO())
    assert np.isnan(perfect.axes[1].lines[1].get_ydata()).all()


def test_coefficients_are_per_deviation_and_split_into_shared_and_own(joint):
    shared, own, _ = plots.coefficients(joint, top=3).axes
    assert labels(shared.yaxis) == ["x2", "x1", "x0"]
    deviation = X.std(axis=0)
    assert_allclose([bar.get_width() for bar in shared.patches], (joint.pooled_coef_ * deviation)[2::-1])
    assert_allclose(own.images[0].get_array(), ((joint.coef_ - joint.pooled_coef_) * deviation).T[2::-1])


def test_coefficients_mark_those_that_a_task_borrowed():
    fitted = TransferRegressor("pooled", cv=2).fit(np.c_[X[:, 0] * (TASK != "c"), X[:, 1:]], Y, TASK)
    shared, own, _ = plots.coefficients(fitted).axes
    assert "constant in a task" in [text.get_text() for text in shared.get_legend().texts]
    place = labels(own.xaxis).index("c"), labels(shared.yaxis).index("x0")
    assert_allclose(own.lines[0].get_xydata(), [place])


def test_coefficients_of_scaled_tasks_do_not_depend_on_their_units():
    def departures(unit):
        fitted = TransferRegressor("trans-lasso", cv=2).fit(X, np.c_[Y, unit * (Y + X[:, 4])])
        return plots.coefficients(fitted).axes[1].images[0].get_array()

    assert_allclose(departures(1000), departures(1), atol=1e-4)


PANELS = Panels(
    np.array([0, 1, 2, 3, 5]), np.array([9, 4, 2.08, 2.02, 2]), np.array([1, 0.5, 0.1, 0.04, 0]), 3
)


def test_features_that_a_projection_dropped_are_not_departures(joint):
    coef = joint._model.coef * [0, 1, 1, 0, 0]
    assert joint.pooled_coef_[0] != 0
    shared, own, _ = plots.coefficients(altered(joint, PANELS, coef=coef)).axes
    effects = (coef[:, 0] * X.std(axis=0))[:, [2, 1]]
    assert labels(shared.yaxis) == ["x2", "x1"]
    assert_allclose(own.images[0].get_array(), (effects - effects.mean(axis=0)).T, atol=1e-12)

    alone = altered(joint, PANELS, coef=coef[:1], tasks=("c",), task_scale=np.ones(1))
    bars = plots.coefficients(alone).axes[0].patches
    assert_allclose([bar.get_width() for bar in bars], (joint.pooled_coef_ * X.std(axis=0))[[2, 1]])


def test_a_rescaled_task_departs_only_where_it_differs_on_the_common_scale(joint):
    coef = joint._model.coef[:1] * np.array([1, 1, 100])[:, None, None]
    rescaled = altered(joint, Scales({"c": Factors(100, 100)}), coef=coef)
    assert_allclose(plots.coefficients(rescaled).axes[1].images[0].get_array(), 0, atol=1e-12)


def test_features_marks_the_chosen_panel_and_the_whole_model(joint):
    everything, close = plots.features(altered(joint, PANELS)).axes
    curve, chosen, level = everything.lines
    assert_allclose(curve.get_xydata(), np.c_[PANELS.features, PANELS.loss])
    assert_allclose(chosen.get_xydata(), [[3, 2.02]])
    assert_allclose(level.get_ydata(), 2)
    band = everything.collections[0].get_paths()[0].vertices
    assert set(band[band[:, 0] == 1, 1]) == {3.5, 4.5}

    assert_allclose(close.lines[0].get_xydata(), [[2, 4], [3, 1], [5, 0]])
    assert_allclose(close.lines[1].get_xydata(), [[3, 1]])
    band = close.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(band[band[:, 0] == 2, 1]), [-1, 9])


@pytest.mark.parametrize(
    "panels",
    [
        Panels(np.array([5]), np.ones(1), np.zeros(1), 0),
        dataclasses.replace(PANELS, chosen=4, standard_error=np.full(5, np.nan)),
        dataclasses.replace(PANELS, loss=np.array([np.inf, 1, 0, 0, 0])),
        dataclasses.replace(PANELS, features=np.array([0, 1, 30, 500, 20_000]), chosen=0),
    ],
    ids=["one panel", "one fold", "no error", "wide"],
)
def test_features_shows_the_chosen_panel_of_any_projection(joint, panels):
    figure = plots.features(altered(joint, panels))
    figure.savefig(io.BytesIO(), dpi=30)
    for axes in figure.axes:
        low, high = axes.get_xlim()
        assert low < axes.lines[1].get_xdata()[0] == panels.features[panels.chosen] < high


def test_many_tasks_and_features_give_a_figure_of_the_usual_size(joint):
    coef = RNG.normal(size=(139, 1, 20_000))
    large = altered(
        joint,
        tasks=tuple(range(139)),
        schema=Schema(tuple(f"word {j}" for j in range(20_000)), True, {}, None),
        coef=coef,
        pooled_coef=coef.mean(axis=0),
        rows=np.ones(139, int),
        task_scale=np.ones(139),
        feature_scale=np.ones(20_000),
    )
    shared, own, _ = plots.coefficients(large).axes
    assert own.images[0].get_array().shape == (25, 139)
    assert len(labels(shared.yaxis)) == 25
    assert len(labels(own.xaxis)) <= 28


def test_validation_marks_the_least_loss_of_each_stage(joint):
    results = joint.cv_results_
    for axes, stage in zip(plots.validation(joint).axes, ["pooled", "task"], strict=True):
        row = np.where(results["stage"] == stage, results["loss"], np.inf).argmin()
        assert_allclose(axes.lines[1].get_xydata(), [[results[axes.get_xlabel()][row], results["loss"][row]]])


def test_surface_holds_the_least_loss_of_each_pair(joint):
    results = joint.cv_results_
    kappas, deltas = (np.unique(results[name][results["stage"] == "task"]) for name in ("kappa", "delta"))
    least = np.array(
        [
            [results["loss"][(results["kappa"] == k) & (results["delta"] == d)].min() for k in kappas]
            for d in deltas
        ]
    )
    axes = plots.surface(joint).axes[0]
    assert_allclose(axes.images[0].get_array(), 100 * (least / least.min() - 1), atol=1e-9)
    assert labels(axes.yaxis)[-1] == "∞"


def test_links_put_givers_in_rows_and_the_busiest_group_first(joint):
    strength = np.zeros((3, 3, 3))
    strength[0, 0, 1], strength[2, 2, 0] = 25, -0.5
    flow = strength * [[[0.001]], [[1]], [[4]]]
    linked = altered(joint, Transfers(("g", "idle", "h"), ("a", "b", "c"), strength, flow))
    first, second, _ = plots.links(linked).axes
    assert (first.get_title(), second.get_title()) == ("h", "g")
    assert_allclose(first.images[0].get_array(), flow[2])
    assert [(text.get_position(), text.get_text()) for text in first.texts] == [((0, 2), "-0.50")]
    assert plots.links(linked, ["idle"]).axes[0].get_title() == "idle"
    with pytest.raises(ValueError, match="nearest is 'idle'"):
        plots.links(linked, ["idel"])


def test_with_nothing_to_draw_the_error_says_why():
    empty = TransferRegressor("separate", params={"lambda_task": 1e6}).fit(X, Y, TASK)
    reasons = {
        plots.coefficients: "Every coefficient is 0",
        plots.validation: "no λ was tuned",
        plots.surface: "did not vary both kappa and delta",
        plots.links: "has no links",
        plots.features: "not projected.*max_features",
    }
    for plot, reason in reasons.items():
        with pytest.raises(ValueError, match=reason):
            plot(empty)
        with pytest.raises(NotFittedError):
            plot(TransferRegressor())


@pytest.mark.parametrize("plot", [plots.calibration, plots.errors])
def test_a_plot_of_a_result_names_the_function_that_gives_it(plot):
    with pytest.raises(ValueError, match=r"takes the result of kinlasso\.\w+, not TransferRegressor"):
        plot(TransferRegressor())
