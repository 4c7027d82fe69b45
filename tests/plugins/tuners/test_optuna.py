import doctest
import math
import pickle
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import optuna
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from kinlasso import TransferRegressor, load
from kinlasso._interfaces.registry import registry
from kinlasso.datasets import make_two_stage
from kinlasso.plugin import InputError, Pooled, Range, Recipe, add_plugin, hookimpl
from kinlasso.testing import check_tuner
from kinlasso_plugins.mechanisms import Offset, Support
from kinlasso_plugins.tuners import Optuna

DATA = make_two_stage(30, alpha=[1, 1, 1], pi=[0.3, 0.04, 0.04, 0.04], sigma=0.2)


def fit(strategy="joint", tuner=None, **settings):
    return TransferRegressor(strategy, tuner=tuner or Optuna(12), **settings).fit(DATA.X, DATA.y, DATA.task)


def least_loss(model):
    return model.cv_results_["loss"][model.cv_results_["stage"] == "task"].min()


def searched(model):
    return {trial.params["strategy"] for trial in model.study_.trials}


@pytest.fixture
def register(monkeypatch):
    """Leaves `separate` and `offset` of the built-in strategies, and registers others for one test."""
    entries = registry()._built_in
    kept = {k: e for k, e in entries.items() if e.kind != "strategy" or e.name in ("separate", "offset")}
    monkeypatch.setattr(registry(), "_built_in", kept)
    monkeypatch.setattr(registry(), "_added", {})

    def add(**strategies):
        class Stranger:
            @hookimpl
            def register_strategies(self, register):
                for name, strategy in {"auto": Recipe("", [Pooled()], [Offset()]), **strategies}.items():
                    register(name, strategy)

        add_plugin(Stranger)

    return add


@dataclass(frozen=True, eq=False)
class Refusing(Recipe):
    def prepare(self, job):
        raise InputError("It needs a full moon.")


def test_conforms():
    check_tuner(Optuna(8), examples=1)


def test_the_docstrings_example():
    (example,) = doctest.DocTestFinder(recurse=False).find(Optuna, globs={})
    assert doctest.DocTestRunner().run(example).failed == 0
    assert example.examples


def test_sixty_trials_match_the_papers_grid():
    kappa, delta = (Range(tuple(k / 10 for k in range(count))) for count in (16, 11))
    grid = Recipe("", [Pooled()], [Offset(), Support()], {"kappa": kappa, "delta": delta})
    model = fit(tuner="optuna")
    assert model.study_.best_value <= 1.01 * least_loss(fit(grid, "grid"))
    pruned = model.study_.get_trials(states=[optuna.trial.TrialState.PRUNED])
    assert len(model.study_.trials) == 60
    assert len(pruned) > 10
    assert all(len(trial.intermediate_values) < 5 for trial in pruned)


def test_the_model_is_the_best_trial():
    model = fit("offset")
    assert model.params_["kappa"] == model.study_.best_params["kappa"]
    assert least_loss(model) == model.study_.best_value
    assert_allclose(model.coef_, fit("offset", "grid", params=model.params_).coef_, atol=5e-3)


def test_a_strangers_strategy_is_searched_and_one_that_refuses_is_not(register):
    register(far=Recipe("", [Pooled()], [Offset()], {"kappa": Range((2, 3), 2, 3)}), moody=Refusing())
    model = fit("auto")
    assert searched(model) == {"auto", "separate", "offset", "far"}
    assert model._model.strategy == model.study_.best_params["strategy"]
    for trial in model.study_.trials:
        if trial.params["strategy"] == "far":
            assert trial.params.keys() == {"strategy", "far.kappa"}
            assert 2 <= trial.params["far.kappa"] <= 3
    with pytest.raises(InputError, match=r"'moody'.*full moon"):
        fit("auto", Optuna(strategies=["offset", "moody"]))


def test_an_open_search_honours_what_is_fixed(register):
    register(both=Recipe("", [Pooled()], [Offset(), Support()]))
    model = fit("auto", params={"kappa": 0.5})
    assert searched(model) == {"auto", "offset", "both"}
    assert model.params_["kappa"] == 0.5


def test_penalties_bring_their_hyperparameters():
    model = fit("offset", Optuna(10, penalties=["l1", "elastic-net"]))
    names = {trial.params["penalty"]: set(trial.params) for trial in model.study_.trials}
    assert names == {"l1": {"penalty", "kappa"}, "elastic-net": {"penalty", "kappa", "l1_ratio"}}
    assert model._model.penalty == model.study_.best_params["penalty"]


def test_values_outside_the_interval_are_tried_once_each():
    deltas = fit("support", Optuna(15)).study_.trials
    assert sorted(t.params["delta_at"] for t in deltas if "delta" not in t.params) == ["0.0", "inf"]


def test_a_finite_space_is_exhausted_and_not_repeated():
    strategy = Recipe(
        "", [Pooled()], [Offset(), Support()], {"kappa": Range((0, 1)), "delta": Range((0, 1, math.inf))}
    )
    points = [tuple(trial.params.values()) for trial in fit(strategy, Optuna(50)).study_.trials]
    assert len(points) == len(set(points)) == 6
    assert len(fit("trans-lasso").study_.trials) == 1


def test_own_sampler_and_pruner():
    tuner = Optuna(20, sampler=optuna.samplers.RandomSampler(3), pruner=optuna.pruners.NopPruner())
    plain = optuna.create_study(sampler=optuna.samplers.RandomSampler(3))
    expected = [plain.ask().suggest_float("kappa", 0, 1.5) for _ in range(20)]
    for _ in range(2):
        complete = fit("offset", tuner).study_.get_trials(states=[optuna.trial.TrialState.COMPLETE])
        assert [trial.params["kappa"] for trial in complete] == expected


def test_a_sampler_may_end_the_search():
    sampler = optuna.samplers.GridSampler({"kappa": [0.2, 0.4, 0.9]}, seed=0)
    trials = fit("offset", Optuna(sampler=sampler)).study_.trials
    assert sorted(trial.params["kappa"] for trial in trials) == [0.2, 0.4, 0.9]


def test_own_study_is_filled_from_its_queue_and_continued():
    study = optuna.create_study()
    study.enqueue_trial({"kappa": 0.123})
    assert fit("offset", Optuna(4, study=study)).study_ is study
    fit("offset", Optuna(7, study=study))
    assert study.trials[0].params == {"kappa": 0.123}
    assert [trial.state.is_finished() for trial in study.trials] == [True] * 7


def test_foreign_studies_are_refused():
    used = optuna.create_study()
    used.optimize(lambda trial: 0.0, n_trials=1)
    with pytest.raises(InputError, match="did not make"):
        fit(tuner=Optuna(study=used))
    with pytest.raises(InputError, match="minimize"):
        fit(tuner=Optuna(study=optuna.create_study(direction="maximize")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_trials": 0}, "n_trials must"),
        ({"strategies": ["ofset"]}, "nearest is 'offset'"),
        ({"strategies": []}, "no strategy to search"),
        ({"strategies": [Recipe()]}, "needs a title"),
        ({"penalties": {"mine": 3}}, "neither a penalty"),
        ({"storage": optuna.storages.InMemoryStorage()}, "a file or a URL"),
        ({"study": optuna.create_study(), "storage": "a.journal"}, "brings its own"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        fit(tuner=Optuna(**options))


def test_clone_pickle_and_save(tmp_path):
    model = fit(tuner=Optuna(6, storage=tmp_path / "study.journal"))
    model.save(tmp_path / "model.kin")
    copies = pickle.loads(pickle.dumps(model)), load(tmp_path / "model.kin")
    for copy in (*copies, clone(model).fit(DATA.X, DATA.y, DATA.task)):
        assert_array_equal(copy.predict(DATA.X, DATA.task), model.predict(DATA.X, DATA.task))
    assert copies[0].study_.best_value == model.study_.best_value
    assert copies[1].tuner == "optuna"


def test_threads_make_exactly_the_wanted_trials():
    trials = fit(tuner=Optuna(25), n_jobs=3).study_.trials
    assert len(trials) == len({frozenset(trial.params.items()) for trial in trials}) == 25


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_optunas_plots_read_the_study():
    from matplotlib import pyplot
    from optuna.visualization import matplotlib as plots

    study = fit(tuner=Optuna(15, strategies=["support", "joint"])).study_
    assert plots.plot_optimization_history(study).has_data()
    assert plots.plot_intermediate_values(study).has_data()
    assert all(axes.has_data() for axes in np.ravel(plots.plot_slice(study, ["delta_at", "strategy"])))
    pyplot.close("all")


def test_loading_the_plugins_does_not_import_optuna():
    code = "import sys, kinlasso_plugins; sys.exit('optuna' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
