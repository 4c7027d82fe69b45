"""A study resumes under the plugins that it was made with, and under no others."""

import runpy
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kinlasso import TransferRegressor
from kinlasso.plugin import Average, Best, InputError, NonNegative, Pooled, Recipe, translated
from kinlasso_plugins.criteria import CrossValidation
from kinlasso_plugins.losses import Huber
from kinlasso_plugins.mechanisms import Offset
from kinlasso_plugins.penalties import L1, MCP, ElasticNet
from kinlasso_plugins.solvers import CoordinateDescent
from kinlasso_plugins.tuners import Optuna
from samples import related

full = pytest.mark.full
RELEASED = Path(__file__).parents[2] / "fixtures" / "study-1"


def fit(storage, trials=2, strategy="offset", **settings):
    tuner = Optuna(trials, storage=storage)
    return TransferRegressor(strategy, tuner=tuner, cv=3, **settings).fit(*related())


def recipe(stage=None, mechanism=None, **others):
    return {"strategy": Recipe("", [stage or Pooled()], [mechanism or Offset()], **others)}


class Damped(Offset):
    def __init__(self, share):
        self._share, self.calls = share, 0

    def apply(self, problem, known, params):
        self.calls += 1
        return super().apply(problem, known, {"kappa": self._share * params["kappa"]})


@dataclass(frozen=True)
class Tagged(CrossValidation, CoordinateDescent):
    tag: int


def scaled_by(factor):
    return lambda params: {"kappa": factor}


@pytest.mark.parametrize(
    ("stored", "now", "difference"),
    [
        ({"family": Huber(3.0)}, {"family": Huber(0.02)}, r"family.threshold \(3.0 in the study, 0.02 now"),
        (recipe(Pooled(1)), recipe(Pooled(1.001)), r"stages\[0\].multiple"),
        (recipe(mechanism=Damped(1)), recipe(mechanism=Damped(0.5)), r"mechanisms\[0\]._share"),
        (recipe(), recipe(mechanism=Damped(1)), "Offset in the study, Damped now"),
        (recipe(space={"kappa": 1}), recipe(space={"kappa": 0.5}), r"space\['kappa'\]"),
        (recipe(derive=scaled_by(1)), recipe(derive=scaled_by(0.5)), "derive.factor"),
        (recipe(), recipe(selector=Best(one_se=True)), "selector.one_se"),
        ({"criterion": Tagged(1)}, {"criterion": Tagged(2)}, "criterion.tag"),
        ({"solver": Tagged(1)}, {"solver": Tagged(2)}, r"solver\['Tagged'\].tag"),
        (
            {"penalty": "elastic-net", "params": {"y_scale": 1}},
            {"penalty": "elastic-net", "params": {"y_scale": 9}},
            "y_scale",
        ),
        ({"penalty": NonNegative(L1())}, {"penalty": NonNegative(ElasticNet())}, "the penalties|penalty"),
        pytest.param(
            {"penalty": translated(L1(), np.zeros(8))},
            {"penalty": translated(L1(), np.eye(8)[3])},
            r"\.by \(an array",
            marks=pytest.mark.exhaustive,
        ),
        pytest.param({"penalty": MCP()}, {"penalty": MCP(), "solver": "fista"}, "the solver", marks=full),
    ],
)
def test_another_field_is_refused(stored, now, difference, tmp_path):
    first = fit(tmp_path / "study", 1, **stored)
    with pytest.raises(InputError, match=f"It differs in .*({difference})"):
        fit(tmp_path / "study", 1, **now)
    assert_allclose(fit(tmp_path / "study", 1, **stored).coef_, first.coef_, atol=1e-6)


def test_another_solver_finds_the_same_convex_minimum(tmp_path):
    first = fit(tmp_path / "study", 1)
    assert_allclose(fit(tmp_path / "study", 1, solver="admm").coef_, first.coef_, atol=5e-3)


def test_other_code_is_refused(tmp_path, monkeypatch):
    fit(tmp_path / "study", 1, "pooled")
    monkeypatch.setattr(Offset, "apply", lambda self, problem, known, params: problem)
    with pytest.raises(InputError, match="its best trial had the loss"):
        fit(tmp_path / "study", 1, "pooled")


def test_a_resumed_selector_weighs_the_earlier_trials_too(tmp_path):
    mean = Average("", ["offset", "support"])
    first = fit(tmp_path / "study", 6, mean)
    assert_allclose(fit(tmp_path / "study", 6, mean).coef_, first.coef_, atol=1e-5)


@pytest.fixture
def resume(tmp_path):
    tune = runpy.run_path(RELEASED / "make_studies.py")["tune"]
    return lambda name, **changes: tune(
        name, shutil.copy(RELEASED / f"{name}.journal", tmp_path), 4, **changes
    )


@pytest.mark.parametrize("name", [pytest.param("open", marks=full), "huber", "recipe", "pareto", "classes"])
def test_a_released_study_resumes(name, resume):
    assert len(resume(name).study_.trials) >= 4


def test_a_released_study_is_refused_under_another_threshold(resume):
    with pytest.raises(InputError, match="its best trial had the loss"):
        resume("huber", family=Huber(0.02))


@pytest.mark.parametrize(
    ("name", "way_out"),
    [("weights", {"weight_kind": "counts"}), ("identifier", {"as_is": True}), ("ordered", {"as_is": True})],
)
def test_where_a_table_is_now_read_otherwise_the_refusal_names_the_way_out(name, way_out, resume):
    with pytest.raises(InputError, match=rf"release 0\.1 stored it.*{next(iter(way_out))}"):
        resume(name)
    assert len(resume(name, **way_out).study_.trials) == 4
