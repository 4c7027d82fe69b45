import gc
import os
import threading

import joblib
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kinlasso import TransferRegressor
from kinlasso._interfaces.scoring import scorer
from kinlasso._interfaces.scoring.workers import Workers
from kinlasso.datasets import make_two_stage
from kinlasso_plugins.criteria import CrossValidation
from kinlasso_plugins.tuners import Optuna

DATA = make_two_stage(30, alpha=[1, 1, 1], pi=[0.3, 0.04, 0.04, 0.04], sigma=0.2)


def fit(strategy="joint", **settings):
    return TransferRegressor(strategy, **settings).fit(DATA.X, DATA.y, DATA.task)


@pytest.mark.parametrize("strategy", ["auto", "joint", "separate"])
def test_grid_results_do_not_depend_on_n_jobs(strategy):
    one, three = fit(strategy), fit(strategy, n_jobs=3)
    assert_array_equal(one.coef_, three.coef_)
    assert_array_equal(one.cv_results_["loss"], three.cv_results_["loss"])


@pytest.mark.parametrize("params", [None, {"lambda_pool": 0.01, "lambda_task": 0.02}])
def test_a_lone_candidate_is_spread_by_task(params, monkeypatch):
    whole, fitted, refit = fit("trans-lasso", params=params), [], scorer._refit
    monkeypatch.setattr(scorer, "PART", 2000)
    monkeypatch.setattr(scorer, "_refit", lambda *call: fitted.append(call[1].tasks.tolist()) or refit(*call))
    one, two = (fit("trans-lasso", params=params, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert sorted(fitted) == [[0, 1], [0, 1], [2], [2]]
    assert_array_equal(one.coef_, two.coef_)
    assert_allclose(one.predict(DATA.X, DATA.task), whole.predict(DATA.X, DATA.task), atol=1e-6)


def test_calls_and_steps_run_side_by_side():
    workers, both = Workers(2, 10), threading.Barrier(2, timeout=60)

    def add(shared, number):
        both.wait()
        return shared + number

    assert workers.map(add, [(1,), (2,)]) == [11, 12]
    found = []
    workers.repeat(lambda: found.extend(workers.map(add, [(3,)])))
    assert found == [13, 13]


def test_an_error_ends_the_other_threads_steps():
    first, threads = iter([True]), set()

    def step():
        threads.add(threading.current_thread())
        if next(first, False):
            raise ZeroDivisionError
        return True

    with pytest.raises(ZeroDivisionError):
        Workers(2, None).repeat(step)
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive()


@pytest.mark.full
def test_a_dask_cluster_gets_the_data_once_and_gives_the_same(tmp_path):
    distributed = pytest.importorskip("distributed")
    arrivals, work = tmp_path / "arrivals", tmp_path / "work"

    def note(path):
        with path.open("a") as file:
            print(os.getpid(), file=file)

    class Witness(CrossValidation):
        """It travels with the data, and notes each process that unpacks it or scores with it."""

        def __reduce__(self):
            return arrive, ()

        def score(self, *arguments):
            note(work)
            return super().score(*arguments)

    def arrive():
        note(arrivals)
        return Witness()

    def elsewhere(path):
        found = sorted(int(pid) for pid in path.read_text().split() if int(pid) != os.getpid())
        path.unlink()
        return found

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    )
    alone = fit("offset")
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
        pids = sorted(client.run(os.getpid).values())
        spread = fit("offset", criterion=Witness(), n_jobs=-1)
        assert elsewhere(arrivals) == sorted(set(elsewhere(work))) == pids
        study = fit("offset", criterion=Witness(), n_jobs=-1, tuner=Optuna(10)).study_
        assert elsewhere(arrivals) == sorted(set(elsewhere(work))) == pids
        gc.collect()
        held = client.run(lambda dask_worker: list(dask_worker.plugins))
        assert "kinlasso" not in str(held)
    assert_allclose(spread.coef_, alone.coef_, rtol=1e-12)
    assert_allclose(spread.cv_results_["loss"], alone.cv_results_["loss"], rtol=1e-12)
    assert len(study.trials) == 10
