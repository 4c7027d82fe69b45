"""A plugin's mistake is an error that names it, and a strategy's own results reach the user."""

import warnings
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pytest

from kinlasso import TransferRegressor, load
from kinlasso._errors import DataWarning
from kinlasso.plugin import (
    Candidate,
    InputError,
    Mechanism,
    Pooled,
    Range,
    Recipe,
    Stage,
    Strategy,
    declare,
    prox,
    value,
)
from kinlasso_plugins.mechanisms import Adaptive, Offset
from kinlasso_plugins.penalties import L1


def fit(strategy="separate", **settings):
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(60, 4)), np.arange(60) % 3
    return TransferRegressor(strategy, **settings).fit(X, X[:, 0] + rng.normal(size=60), task)


def mechanism(apply, **ranges):
    members = {"apply": lambda self, *arguments: apply(*arguments), "hyperparameters": ranges}
    return type("Mine", (Mechanism,), members)()


@pytest.mark.parametrize(
    ("apply", "message"),
    [
        (lambda p, k, _: p.changed(weights=p.weights * np.nan), "Mine gives weights the value nan"),
        (lambda p, k, _: p.changed(weights=-p.weights), "Mine gives weights the value -1"),
        (lambda p, k, _: p.changed(centre=np.inf), "Mine gives centre the value inf"),
        (lambda p, k, _: p.changed(loss_weight=0), "Mine gives loss_weight the value 0"),
        (
            lambda p, k, _: p.changed(weights=np.arange(4.0)),
            "Mine gives different weights to the features of one",
        ),
        (
            lambda p, k, _: None,
            r"Mine.apply must return problem.changed\(...\), not None. Is a return missing",
        ),
        (lambda p, k, _: p.weights, "Mine.apply must return .* not a ndarray"),
        (lambda p, k, params: params["strenght"], "Mine asks for 'strenght'.* nearest is 'strength'"),
    ],
)
def test_what_a_mechanism_returns(apply, message):
    strategy = Recipe(mechanisms=[mechanism(apply, strength=Range((1,)))])
    with pytest.raises(InputError, match=message):
        fit(strategy, penalty="group", feature_groups=[0, 0, 1, 1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: Recipe(mechanisms=[mechanism(None, s=[0, 1])]),
            r"Mine gives s the values \[0, 1\].*Range\(\(0, 1\)\)",
        ),
        (lambda: Recipe(mechanisms=[Offset()], space={"kappa": [0, 1]}), "Write a Range"),
        (lambda: declare(hyperparameters={"a": (1, 2)})(NamedTuple("Mine", [("a", float)])), "Mine gives a"),
        (lambda: fit(Recipe(mechanisms=[Adaptive()], space={"gama": 1})), "'gama'.* nearest is 'gamma'"),
        (
            lambda: fit(
                Recipe(mechanisms=[Offset()], space={"s": 1, "z": 0}, derive=lambda p: {"kappa": p["s"]})
            ),
            "'z'",
        ),
        (
            lambda: Recipe(mechanisms=[Offset(), mechanism(None, kappa=Range((1,)))]),
            "Both Offset and Mine .* 'kappa'",
        ),
        (
            lambda: fit(Recipe(mechanisms=[mechanism(None, l1_ratio=Range((1,)))]), penalty="elastic-net"),
            "Both ElasticNet and Mine",
        ),
        (lambda: fit(Recipe(), pretrained={"x0": 1}), "would ignore the pretrained model"),
    ],
)
def test_what_a_strategy_declares(make, message):
    with pytest.raises(InputError, match=message):
        make()


@dataclass(frozen=True, eq=False, kw_only=True)
class Alone(Candidate):
    def problem(self, data):
        return self.setup.problem(data, self.tasks)


class Deaf(Strategy):
    """It always fits the first two tasks, whatever it is asked."""

    def hyperparameters(self):
        return set()

    def spaces(self, job):
        return [{}]

    def candidate(self, job, params):
        return Alone(setup=job.setup, params={}, tasks=np.arange(2), lambdas=np.array([0.1]))


def test_a_strategy_that_ignores_pretrained_or_target():
    assert fit(Deaf(), target=[0, 1]).coef_.shape == (2, 4)
    with pytest.raises(InputError, match=r"'Deaf' would ignore the pretrained model"):
        fit(Deaf(), target=[0, 1], pretrained={"x0": 1})
    with pytest.raises(InputError, match=r"Alone must include job\.targets"):
        fit(Deaf(), target=2)


def penalty(traits, fields=(), **methods):
    kind = declare(**traits)(NamedTuple("Mine", [(name, float) for name, _ in fields]))
    value.register(kind)(methods.get("value", lambda penalty, w, lam: lam * np.sum(np.abs(w))))
    prox.register(kind)(
        methods.get("prox", lambda p, x, step, lam: np.sign(x) * np.maximum(np.abs(x) - step * lam, 0))
    )
    return kind(*(default for _, default in fields))


def uses_scipy(penalty, x, step, lam):
    return np.polyfit(x, lam, 1)


def forgets(penalty, x, step, lam):
    if abs(x) > step * lam:
        return x - np.sign(x) * step * lam


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (uses_scipy, r"(?s)method prox of Mine, at line.*np.polyfit"),
        (forgets, "prox of Mine can return None"),
    ],
)
def test_code_that_numba_rejects(method, message):
    with pytest.raises(InputError, match=message) as caught:
        fit(penalty=penalty({"separable": True}, prox=method))
    assert len(str(caught.value).splitlines()) <= 5


def test_a_penalty_that_would_silently_be_another():
    with pytest.raises(InputError, match=r"field u of Mine .* Declare per_coefficient=\['u'\]"):
        fit(penalty=penalty({}, [("u", np.ones(4))]))
    with (
        pytest.raises(DataWarning, match="Mine sees one feature at a time"),
        warnings.catch_warnings(action="error"),
    ):
        fit(penalty=penalty({}))


@dataclass(frozen=True)
class Halves(Stage):
    note: object = "two"
    hyperparameters: ClassVar = {}

    def learn(self, data, known, setup):
        return known.changed(clusters=np.arange(data.n_tasks) // 2)

    def report(self, fit, candidate, data, coef):
        return fit.changed(extras={**fit.extras, "note": self.note, "sizes": data.sizes})


def test_a_strategy_reports_extras(tmp_path):
    strategy = Recipe("", [Halves(), Pooled()], [Offset()])
    fit(strategy, penalty=L1()).save(tmp_path / "m")
    assert load(tmp_path / "m").extras_ == {"clusters": [0, 0, 1], "note": "two", "sizes": [20, 20, 20]}
    assert fit().extras_ == {}
    with pytest.raises(InputError, match=r"extra 'note' .* cannot be saved"):
        fit(replace(strategy, stages=[Halves(print), Pooled()]))
