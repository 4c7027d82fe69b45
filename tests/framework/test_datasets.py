import numpy as np
import pytest

from kinlasso.datasets import make_gamtl, make_two_stage
from kinlasso.plugin import InputError


def noise_by_task(data):
    residual = data.y - np.einsum("ij,ij->i", data.X, data.coef[data.task])
    return [residual[data.task == t].std() for t in range(len(data.coef))]


def test_two_stage_sizes_and_noise_follow_the_setting():
    data = make_two_stage(1000, alpha=(0.5, 1, 2), pi=(0.2, 0.05, 0, 0.1), sigma=(0.1, 0.5, 2))
    assert np.bincount(data.task).tolist() == [500, 1000, 2000]
    assert data.X.var() == pytest.approx(1 / 1000, rel=0.01)
    assert noise_by_task(data) == pytest.approx([0.1, 0.5, 2], rel=0.1)


def test_two_stage_supports_are_common_or_individual():
    coef = make_two_stage(100, alpha=(1, 1, 1), pi=(0.2, 0.05, 0, 0.1)).coef
    assert np.count_nonzero(coef, axis=1).tolist() == [25, 20, 30]
    assert np.count_nonzero(coef, axis=0).tolist() == [3] * 20 + [1] * 15 + [0] * 65
    assert (coef[:, :20] == coef[0, :20]).all()


def test_gamtl_receivers_are_mixtures_of_the_givers():
    data = make_gamtl(2000)
    for group, links in enumerate(data.links):
        coef = data.coef[:, data.feature_groups == group]
        assert coef[4:] == pytest.approx((links.T @ coef)[4:])
        assert np.flatnonzero(coef.any(axis=1)).tolist() == [2 * group, 2 * group + 1, 4, 5, 6, 7]
    assert (data.links > 0).sum() == np.count_nonzero(data.links) == 16
    assert noise_by_task(data) == pytest.approx([0.3] * 4 + [0.9] * 4, rel=0.1)
    assert (data.coef == make_gamtl(30).coef).all()


@pytest.mark.parametrize("make", [make_two_stage, make_gamtl])
def test_the_seed_decides_the_draw(make):
    assert (make(40, random_state=1).y == make(40, random_state=1).y).all()
    assert (make(40, random_state=1).y != make(40, random_state=2).y).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_features": 1}, "no rows"),
        ({"n_features": 2.5}, "whole number"),
        ({"alpha": (0, 1)}, "every task needs rows"),
        ({"alpha": ()}, "alpha must be"),
        ({"alpha": "many"}, "alpha must be"),
        ({"pi": (0.1, 0.1)}, "pi needs 3 values"),
        ({"pi": (0.5, 0.3, 0.3)}, "sum to 1.1"),
        ({"sigma": -1}, "sigma must be"),
        ({"sigma": np.nan}, "sigma must be"),
        ({"sigma": (1, 1, 1)}, "sigma needs one value"),
    ],
)
def test_impossible_settings_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        make_two_stage(**arguments)
