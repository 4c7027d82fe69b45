import numpy as np
import pytest

from kinlasso import TransferRegressor
from kinlasso._cli.overview import overview
from kinlasso.plugin import Members, Pooled, Recipe
from kinlasso_plugins.mechanisms import Offset
from kinlasso_plugins.stages import RidgePooled
from kinlasso_plugins.tuners import Optuna
from studies import simulations
from tests.samples import related


def draw(rng, coef, sizes):
    task = np.repeat(np.arange(len(coef)), sizes)
    X = rng.normal(size=(len(task), coef.shape[1]))
    return X, (X * coef[task]).sum(axis=1) + rng.normal(size=len(task)), task


def sparse_coef(rng, count, features=60, size=0.7):
    return rng.permutation(np.r_[rng.choice([-size, size], count), np.zeros(features - count)])


def error(model, coef):
    """The expected squared error on new rows, the noise's 1 included."""
    return 1 + np.mean(((model.coef_ - coef) ** 2).sum(axis=1) + model.intercept_**2)


def source_shares(model):
    shares = model.extras_.get("source_shares", [1] * len(model.sources_))
    return dict(zip(model.sources_, shares, strict=True))


@pytest.mark.full
@pytest.mark.parametrize(
    ("shared", "own", "rows", "most"), [(8, 0, 40, 1.05), (8, 0, 12, 1.05), (0, 5, 40, 1.05), (8, 2, 40, 0.9)]
)
def test_against_the_better_baseline_on_identical_unrelated_and_similar_tasks(shared, own, rows, most):
    errors = []
    for rng in map(np.random.default_rng, range(6 if rows > 12 else 20)):  # Few rows make a noisy error.
        coef = sparse_coef(rng, shared) + np.array([sparse_coef(rng, own, size=1) for _ in range(6)])
        data = draw(rng, coef, rows)
        errors.append([error(TransferRegressor(s).fit(*data), coef) for s in ("auto", "separate", "pooled")])
    auto, *baselines = np.mean(errors, axis=0)
    assert auto < most * min(baselines)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"penalty": "elastic-net", "max_features": "all"}, "no other penalty"),
        ({"params": {"kappa": 1}, "max_features": "all"}, "could not heed kappa"),
        ({"relax": True, "max_features": "all"}, "nothing to relax"),
        # Under the rest, the projection declines too.
        ({"params": {"lambda_pool": 0.1}}, "could not heed lambda_pool"),
        ({"params": {"lambda_task": 0.1}}, "fixes lambda_task"),
        ({"one_se": True}, "one_se has nothing to choose"),
        ({"bounds": (-1, 1)}, "cannot keep to bounds"),
        ({"penalty": "nonnegative"}, "no other penalty"),
    ],
    ids=str,
)
def test_the_hierarchical_member_declines_what_it_could_not_heed(settings, reason):
    auto, named = (TransferRegressor(s, **settings).fit(*related()) for s in ("auto", "two-stage-average"))
    assert (auto.coef_ == named.coef_).all()
    assert reason in auto.parts_[Members].members[1].left_out


def test_to_name_the_default_penalty_changes_nothing():
    auto, named = (TransferRegressor(**own).fit(*related()) for own in ({}, {"penalty": "l1"}))
    assert (auto.coef_ == named.coef_).all()


@pytest.mark.parametrize(
    "settings",
    [{"penalty": "l1"}, {"penalty": "elastic-net"}, {"relax": True}, {"params": {"kappa": 1}}],
    ids=str,
)
def test_noise_gives_no_feature_under_other_settings(settings):
    data = draw(np.random.default_rng(1), np.zeros((3, 20)), 50)
    assert TransferRegressor("two-stage-average", **settings).fit(*data).coef_.any()
    assert not TransferRegressor(**settings).fit(*data).coef_.any()


def test_one_task_gets_a_plain_lasso():
    auto, named = (TransferRegressor(s).fit(*related()[:2]) for s in ("auto", "separate"))
    assert (auto.coef_ == named.coef_).all()


def test_the_whole_model_is_the_mean_of_its_members_at_their_shares():
    model = TransferRegressor(max_features="all").fit(*related())
    shares = {member.name: member.share for member in model.parts_[Members].members}
    assert list(shares) == ["two-stage-average", "hierarchical"]
    assert min(shares.values()) > 0.1
    mean = sum(share * TransferRegressor(name).fit(*related()).coef_ for name, share in shares.items())
    np.testing.assert_allclose(model.coef_, mean, atol=1e-6)


def test_identical_tasks_get_nearly_the_same_coefficients():
    rng = np.random.default_rng(0)
    coef = np.tile(sparse_coef(rng, 8), (6, 1))
    found = TransferRegressor().fit(*draw(rng, coef, 60)).coef_
    assert np.linalg.norm(found - found.mean(axis=0)) < 0.05 * np.linalg.norm(found)


def test_an_odd_task_departs_from_the_others():
    rng = np.random.default_rng(0)
    coef = np.array([sparse_coef(rng, 8)] * 7 + [sparse_coef(rng, 3, size=2)])
    kappa = TransferRegressor().fit(*draw(rng, coef, 60)).params_["kappa"]
    assert kappa[7] == 0
    assert np.median(list(kappa.values())) == 1


def test_a_ridge_steadies_the_pooled_stage_only_where_it_wins():
    rng = np.random.default_rng(0)
    dense, few = np.full((4, 100), 0.2), np.tile(sparse_coef(rng, 3, 100, size=3), (4, 1))
    X, _, task = draw(rng, dense, 30)
    X += X @ np.kron(np.eye(20), np.ones((5, 5)))
    model = TransferRegressor(Recipe("", [Pooled(), RidgePooled()], [Offset()], {"kappa": 1}))
    y = X @ dense[0] + 8 * rng.normal(size=120)
    assert "ridge_pool" in model.fit(X, y, task).params_
    # The losses in stored studies are those with a ridge.
    assert "ridge_pool" in TransferRegressor("two-stage-average", tuner=Optuna(1)).fit(X, y, task).params_
    assert "ridge_pool" not in model.fit(*draw(rng, few, 30)).params_


def test_a_nearly_noiseless_path_goes_far_enough():
    rng = np.random.default_rng(0)
    X, _, task = draw(rng, np.zeros((3, 10)), 30)
    y = X[:, 0] * (1 + task) + X[:, 1] + 1e-3 * rng.normal(size=90)
    np.testing.assert_allclose(TransferRegressor().fit(X, y, task).coef_[:, 0], [1, 2, 3], atol=5e-3)


@pytest.mark.full
@pytest.mark.parametrize("bad", ["flipped", "unrelated"])
@pytest.mark.parametrize(("good", "most"), [(3, 1.1), (0, 1.05)])
def test_a_target_is_not_harmed_by_bad_sources(bad, good, most):
    errors, right = [], 0
    for rng in map(np.random.default_rng, range(12)):
        own = sparse_coef(rng, 8)
        others = [-own if bad == "flipped" else sparse_coef(rng, 8) for _ in range(6 - good)]
        X, y, task = draw(rng, np.array([own] * (1 + good) + others), [45, *[80] * 6])
        model, kept = TransferRegressor(target=0).fit(X, y, task), range(1, 1 + good) if good else None
        informed = TransferRegressor("auto" if good else "separate", target=0, sources=kept).fit(X, y, task)
        errors.append([error(model, own), error(informed, own)])
        right += model.sources_ == list(range(1, 1 + good))
    chosen, best = np.mean(errors, axis=0)
    assert chosen < most * best
    assert right >= 8


@pytest.mark.parametrize("seed", [27, 36, 49])
def test_a_source_that_leads_by_chance_does_not_hide_those_that_belong_together(seed):
    rng = np.random.default_rng(seed)
    own = simulations.sparse(rng, 8)
    near = [own + simulations.sparse(rng, 2) / 2 for _ in range(8)]
    coef = np.array([own, *near[:4], *(simulations.sparse(rng, 8) for _ in range(4))])
    data = simulations.draw(rng, coef, [15, *[100] * 8])
    shares = source_shares(TransferRegressor(target=0).fit(*data))
    assert {source for source, share in shares.items() if share > 0.6} == {1, 2, 3, 4}


@pytest.mark.parametrize("seed", [0, 24, 29])
def test_sources_that_all_point_the_wrong_way_never_lend(seed):
    rng = np.random.default_rng(seed)
    own = simulations.sparse(rng, 8)
    coef = np.array([own, *(-own - simulations.sparse(rng, 2) / 2 for _ in range(8))])
    assert TransferRegressor(target=0).fit(*simulations.draw(rng, coef, [15, *[100] * 8])).sources_ == []


@pytest.fixture(scope="module")
def faint_sources():
    """A small target and four sources, all with the same faint effect."""
    return draw(np.random.default_rng(1), np.c_[np.full(5, 0.25), np.zeros((5, 9))], [20, *[40] * 4])


def test_pools_that_the_rows_cannot_tell_apart_are_averaged(faint_sources):
    models = [TransferRegressor(target=0, random_state=seed).fit(*faint_sources) for seed in range(3)]
    assert all(model.sources_ == [1, 2, 3, 4] for model in models)
    assert np.ptp([list(source_shares(model).values()) for model in models], axis=0).max() < 0.25
    assert "cannot tell which sources help" in overview(models[0]._model)
    assert f"In {min(source_shares(models[0]).values()):.0%} of the model: " in overview(models[0]._model)


def test_the_model_of_a_target_is_the_mean_of_its_pools(faint_sources, monkeypatch):
    def fitted(*pools):
        pools = [(np.array(pool), share) for pool, share in pools]
        monkeypatch.setattr("kinlasso_plugins.stages.sources._shares", lambda job, trials: pools)
        return TransferRegressor(target=0, max_features="all").fit(*faint_sources)

    both, large, small = (
        fitted(([0, 1, 2], 0.25), ([0, 2], 0.75)),
        fitted(([0, 1, 2], 1)),
        fitted(([0, 2], 1)),
    )
    assert source_shares(both) == {1: 0.25, 2: 1}
    for name in "coef_", "intercept_", "pooled_coef_":
        mean = 0.25 * getattr(large, name) + 0.75 * getattr(small, name)
        np.testing.assert_allclose(getattr(both, name), mean, atol=1e-9)
