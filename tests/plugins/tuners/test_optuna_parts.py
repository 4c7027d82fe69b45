"""Optuna's own samplers and pruners."""

import pickle
import subprocess
import sys

import optuna
import pytest
from optuna import pruners, samplers
from sklearn.base import clone

from kinlasso import TransferRegressor, compare, load
from kinlasso.plugin import InputError
from kinlasso_plugins.tuners import Optuna
from samples import related

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
DATA = related()
PARTS = {
    "nsga-ii": lambda: {"sampler": samplers.NSGAIISampler(population_size=3, seed=0)},
    "nsga-iii": lambda: {"sampler": samplers.NSGAIIISampler(population_size=3, seed=0)},
    "wrapped": lambda: {"sampler": samplers.PartialFixedSampler({}, samplers.NSGAIISampler(seed=0))},
    "qmc": lambda: {"sampler": samplers.QMCSampler(seed=0, warn_independent_sampling=False)},
    "brute-force": lambda: {"sampler": samplers.BruteForceSampler(seed=0)},
    "hyperband": lambda: {"pruner": pruners.HyperbandPruner(reduction_factor=2)},
    "halving": lambda: {"pruner": pruners.SuccessiveHalvingPruner()},
}


def history(model):
    return [(one.params, one.state, one.intermediate_values) for one in model.fit(*DATA).study_.trials]


@pytest.mark.parametrize("name", PARTS)
def test_a_fit_repeats_itself_as_a_clone_and_as_a_pickle(name):
    model = TransferRegressor(tuner=Optuna(7, strategies=["offset", "support"], **PARTS[name]()))
    first = history(model)
    assert len(first) == 7
    assert history(clone(model)) == history(pickle.loads(pickle.dumps(model))) == first


def test_a_pruner_learns_nothing_from_an_earlier_fit():
    pruner = pruners.HyperbandPruner()
    before = pickle.dumps(pruner)
    history(TransferRegressor("offset", tuner=Optuna(4, pruner=pruner)))
    assert pickle.dumps(pruner) == before


def test_a_genetic_sampler_in_a_comparison_a_file_and_a_study(tmp_path):
    tuner = Optuna(2, sampler=samplers.NSGAIISampler())
    assert compare(*DATA, ["offset"], cv=2, tuner=tuner).error["offset"] < DATA[1].var()
    study = optuna.create_study(sampler=samplers.NSGAIISampler())
    model = clone(TransferRegressor("offset", tuner=Optuna(2, study=study))).fit(*DATA)
    model.save(tmp_path / "model.kin")
    assert (load(tmp_path / "model.kin").coef_ == model.coef_).all()
    assert len(pickle.loads(pickle.dumps(model)).study_.trials) == 2


@pytest.mark.full
def test_another_process_can_copy_an_unpickled_sampler():
    tuner = Optuna(sampler=samplers.NSGAIISampler())
    script = "import copy, pickle, sys; copy.deepcopy(pickle.load(sys.stdin.buffer))"
    assert subprocess.run([sys.executable, "-c", script], input=pickle.dumps(tuner)).returncode == 0


def test_brute_force_tries_the_declared_grid(tmp_path):
    grid = TransferRegressor("offset").fit(*DATA).cv_results_
    brute = {"sampler": samplers.BruteForceSampler(seed=0)}
    tried = [params["kappa"] for params, *_ in history(TransferRegressor("offset", tuner=Optuna(**brute)))]
    assert sorted(tried) == sorted(set(grid["kappa"][grid["stage"] == "task"]))
    TransferRegressor("offset", tuner=Optuna(1, storage=tmp_path / "study")).fit(*DATA)
    with pytest.raises(InputError, match="searches intervals"):
        TransferRegressor("offset", tuner=Optuna(storage=tmp_path / "study", **brute)).fit(*DATA)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_grid_over_strategies_tries_its_own_points_once(n_jobs):
    kappas = [0.1, 0.2, 0.3, 0.4, 0.5]
    sampler = samplers.GridSampler({"strategy": ["separate", "offset"], "kappa": kappas})
    model = TransferRegressor(tuner=Optuna(strategies=["separate", "offset"], sampler=sampler), n_jobs=n_jobs)
    assert sorted(params.get("kappa", 0) for params, *_ in history(model)) == [0, *kappas]
