import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinlasso import theory
from kinlasso.plugin import InputError, Pooled, Range, Recipe
from kinlasso_plugins.mechanisms import Offset, Support

PAPER = theory.Setting((0.4, 0.8), (0.10, 0.09, 0.09), 0.1)
SIX = "separate", "trans-lasso", "offset", "support", "pretraining", "joint"
CONTAINS = {
    "trans-lasso": ["pooled"],
    "offset": ["separate", "trans-lasso"],
    "support": ["separate"],
    "pretraining": ["separate"],
    "offset-or-support": ["offset", "support"],
    "joint": ["offset-or-support", "pretraining"],
    "global": ["joint"],
}


@pytest.mark.parametrize(
    ("alpha1", "sigma", "lambda1", "errors"),
    [
        (0.2, 0.01, 0.1326, (0.02806, 0.02150, 0.02008, 0.02531, 0.02071, 0.02002)),
        (0.2, 0.1, 0.1621, (0.03135, 0.02475, 0.02332, 0.02910, 0.02405, 0.02330)),
        (0.2, 0.5, 0.6991, (0.08705, 0.08251, 0.08111, 0.08672, 0.08124, 0.08111)),
        (0.4, 0.01, 0.1750, (0.01118, 0.02016, 0.01109, 0.00686, 0.00945, 0.00686)),
        (0.4, 0.1, 0.2041, (0.02730, 0.02953, 0.02623, 0.02329, 0.02393, 0.02311)),
        (0.4, 0.5, 0.7669, (0.16450, 0.15592, 0.15471, 0.16305, 0.15592, 0.15471)),
        (0.6, 0.01, 0.1976, (0.00031, 0.01165, 0.00031, 0.00027, 0.00031, 0.00027)),
        (0.6, 0.1, 0.2271, (0.01911, 0.02820, 0.01910, 0.01737, 0.01855, 0.01737)),
        (0.6, 0.5, 0.8065, (0.23082, 0.22187, 0.22084, 0.22853, 0.22314, 0.22084)),
    ],
)
def test_minima_match_an_independent_implementation(alpha1, sigma, lambda1, errors):
    found = [theory.optimize(theory.Setting((alpha1, 0.8), PAPER.pi, sigma), name) for name in SIX]
    assert [forecast.error for forecast in found] == pytest.approx(errors, abs=5e-6)
    assert [forecast.params["lambda1"] for forecast in found] == pytest.approx([lambda1] * 6, abs=5e-5)


@pytest.mark.full
@settings(max_examples=6)
@given(st.integers(0, 10_000))
def test_no_strategy_is_worse_than_one_that_it_contains(seed):
    rng = np.random.default_rng(seed)
    tasks = rng.integers(2, 5)
    pi = rng.dirichlet(np.ones(tasks + 1)) * rng.uniform(0.05, 0.6)
    setting = theory.Setting(rng.uniform(0.05, 1.5, tasks), pi, 10 ** rng.uniform(-2, 0, tasks))
    errors = {name: theory.optimize(setting, name).error for name in [*CONTAINS, "separate", "pooled"]}
    for name, contained in CONTAINS.items():
        assert errors[name] <= min(errors[other] for other in contained) * (1 + 1e-5), name


@pytest.mark.parametrize("name", ["pooled", "pretraining", "offset-or-support", "global"])
def test_the_reported_hyperparameters_give_the_reported_errors(name):
    best = theory.optimize(PAPER, name)
    again = theory.optimize(PAPER, "joint", {key: value for key, value in best.params.items() if key != "s"})
    assert (again.error, again.pooled_error) == pytest.approx((best.error, best.pooled_error))


def test_delta_lambda_stays_absolute_while_lambda2_is_tuned():
    fixed = {"kappa": 0.2, "delta_lambda": 0.1}
    best = theory.optimize(PAPER, "joint", fixed)
    scan = [theory.optimize(PAPER, "joint", {**fixed, "lambda2": lam}) for lam in np.linspace(0.005, 0.1, 20)]
    assert best.params["delta_lambda"] == 0.1
    assert best.error <= min(forecast.error for forecast in scan) < best.error * 1.001


def test_a_strategy_s_own_hyperparameter_can_be_fixed():
    params = theory.optimize(PAPER, "pretraining", {"s": 0.25}).params
    assert (params["kappa"], params["delta_lambda"]) == pytest.approx((0.75, 3 * params["lambda2"]))


def test_a_new_declaration_is_optimised_within_its_own_ranges():
    assert theory.optimize(PAPER, Recipe("", [Pooled()], [Offset()])).error == pytest.approx(
        0.02623, abs=5e-6
    )
    bounded = Recipe("", [Pooled()], [Offset()], {"kappa": Range((0.9,), low=0.8, high=1)})
    assert theory.optimize(PAPER, bounded).params["kappa"] == 0.8
    discrete = Recipe("", [Pooled()], [Offset()], {"kappa": Range((0.3, 1.2))})
    assert theory.optimize(PAPER, discrete).params["kappa"] == 0.3


def test_delta_is_followed_beyond_its_interval_when_infinity_is_declared():
    narrow = Range((0, math.inf), low=0.01, high=0.05, log=True)
    best = theory.optimize(PAPER, Recipe("", [Pooled()], [Support()], {"delta": narrow}))
    assert best.error == pytest.approx(0.02329, abs=5e-6)


def test_noiseless_recovery_is_exact():
    assert 0 < theory.optimize(theory.Setting((0.6, 0.8), PAPER.pi, 0), "separate").error < 1e-7


def test_one_task_is_a_plain_lasso():
    alone = theory.optimize(theory.Setting(0.4, (0.10, 0.09), 0.1), "separate")
    assert (alone.error, alone.pooled_error) == pytest.approx((0.02730, 0.02730), abs=5e-6)


class StrangersOffset(Offset):
    pass


class Normalised(Offset):
    def apply(self, problem, known, params):
        return problem.changed(centre=problem.centre + known.pooled / abs(known.pooled).max())


class Ridged(Offset):
    def apply(self, problem, known, params):
        return problem.changed(pull=problem.pull + 1)


@pytest.mark.parametrize(("kappa", "delta"), [(0.6, 0.0), (1.0, 0.5), (0.0, 2.0)])
def test_the_quadrature_for_any_mechanism_agrees_with_the_closed_form(kappa, delta):
    params = {"kappa": kappa, "delta": delta, "lambda1": 0.2, "lambda2": 0.1}
    general = theory.optimize(PAPER, Recipe("", [Pooled()], [StrangersOffset(), Support()]), params)
    assert general.error == pytest.approx(theory.optimize(PAPER, "joint", params).error, rel=1e-5)


def test_adaptive_weights_without_a_power_are_an_offset():
    params = {"kappa": 0.6, "lambda1": 0.2, "lambda2": 0.1}
    flat = theory.optimize(PAPER, "adaptive", params | {"gamma": 0, "epsilon": 1})
    assert flat.error == pytest.approx(theory.optimize(PAPER, "offset", params).error, rel=1e-5)


class Averaged(Recipe):
    def conclude(self, job, trials):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("strategy", "params", "message"),
    [
        ("jiont", {}, "nearest is 'joint'"),
        (Averaged(), {}, "plain two-stage schedule"),
        (Recipe("", [Pooled()], [Normalised()]), {}, "does not act on each pooled coefficient alone"),
        (Recipe("", [Pooled()], [Ridged()]), {}, "changes more than the centre and the weights"),
        (Recipe("", [Pooled()], [Offset()], penalty="mcp"), {}, "its penalty is 'mcp'"),
        (Recipe("", [Pooled()], [Offset()], {"lambda_task": 0.1}), {}, "declares a lambda_task"),
        ("joint", {"kapa": 1}, "nearest is 'kappa'"),
        ("joint", {"lambda_task": 1}, "Cannot set 'lambda_task'"),
        ("joint", {"lambda2": 0}, "above 0"),
        ("joint", {"kappa": math.nan}, "must be a number"),
        ("joint", {"kappa": math.inf}, "must be finite"),
        ("joint", {"delta_lambda": -1}, "negative"),
        ("joint", {"delta": 1, "delta_lambda": 1}, "not both"),
        ("pretraining", {"s": 2}, "from 0 to 1"),
        ("support", {"kappa": 0.5}, "fixes kappa at 0"),
        ("offset", {"delta_lambda": 0.1}, "fixes delta at 0"),
        ("pooled", {"lambda2": 0.1}, "fixes lambda_task at inf"),
    ],
)
def test_what_the_theory_cannot_describe_is_refused(strategy, params, message):
    with pytest.raises(InputError, match=message):
        theory.optimize(PAPER, strategy, params)


def test_a_target_with_constant_y_is_refused():
    with pytest.raises(InputError, match="neither signal nor noise"):
        theory.optimize(theory.Setting((1, 1), (0, 0, 0.1), 0))


def test_strategies_are_listed_if_they_allow_the_params():
    assert set(theory.strategies()) >= {*SIX, *CONTAINS}
    assert theory.strategies({"s": 0.5}) == ["pretraining"]
    assert "trans-lasso" not in theory.strategies({"kappa": 0.5})
