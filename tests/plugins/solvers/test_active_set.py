"""The factor of the exact steps, whose memory has room for each coordinate once."""

import numpy as np
import pytest

from kinlasso.plugin import kernel
from kinlasso_plugins.mechanisms.transfer_lasso import TwoKinks
from kinlasso_plugins.solvers.cd.active_set import Support, minimise_quadratic
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates


@kernel
def minimise(penalty, hessian, at, support):
    return minimise_quadratic(penalty, hessian, at, support, 2, 1.0, 50.0, 1.0, 1e-12, 5)


@pytest.mark.full
@pytest.mark.parametrize("side", [-1.0, 1.0])
def test_a_coordinate_on_a_kink_away_from_zero_stays_out_of_the_factor(side):
    room = 20
    support = Support(
        np.zeros((room, room)),
        np.zeros(room + 1, np.intp),
        -np.ones(room),
        *np.zeros((2, room)),
        np.zeros((4, room)),
    )
    ones = np.ones(2)
    at = Coordinates(0 * ones, -side * np.array([1.8, 5.0]), ones, -np.inf * ones, ones, np.arange(2.0))
    minimise(TwoKinks(0.25, side), np.eye(2), at, support)
    assert at.v == pytest.approx([side, 4 * side])
    assert list(support.members[: support.members[-1]]) == [1]
