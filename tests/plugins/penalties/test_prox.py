"""A prox minimises its own definition, around a centre and under the constraint too."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid

from kinlasso._interfaces.traits import check_fields
from kinlasso.plugin import InputError, NonNegative, dual_norm, prox, value
from kinlasso_plugins.losses import Huber
from kinlasso_plugins.penalties import (
    MCP,
    SCAD,
    ElasticNet,
    Group,
    MultiTask,
    MultiTaskSparseGroup,
    SparseGroup,
)
from kinlasso_plugins.solvers.proximal import shifted_prox
from oracle import minimise, penalty_term

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

NORMS = [
    Group(),
    MultiTask(),
    *(kind(ratio) for kind in (SparseGroup, MultiTaskSparseGroup) for ratio in (0.0, 0.3, 1.0)),
]
SIZES = np.linspace(0, 20, 200_001)
SLOPES = {  # At λ = 1, as their authors define them.
    "mcp": (MCP(2.0), np.maximum(1 - SIZES / 2, 0)),
    "scad": (SCAD(3.0), np.where(SIZES <= 1, 1, np.maximum(3 - SIZES, 0) / 2)),
}


@pytest.mark.parametrize("name", SLOPES)
@settings(max_examples=150)
@given(
    x=st.floats(-8, 8),
    centre=st.just(0.0) | st.floats(-4, 4),
    step=st.sampled_from([0.1, 1, 1.999, 2, 3, 10]),
    nonnegative=st.booleans(),
)
def test_a_concave_prox_finds_the_global_minimum(name, x, centre, step, nonnegative):
    penalty, slope = SLOPES[name]
    integral = cumulative_trapezoid(slope, SIZES, initial=0)
    w = shifted_prox(penalty, x, centre, step, 1.0, nonnegative)
    points = np.append(np.linspace(0 if nonnegative else -12, 12, 5001), w)
    values = np.interp(abs(points - centre), SIZES, integral)
    objective = (points - x) ** 2 / 2 + step * values
    assert value(penalty, w - centre, 1.0) == pytest.approx(values[-1], abs=1e-8)
    assert objective[-1] <= objective.min() + 1e-7
    assert w >= 0 or not nonnegative


@pytest.mark.parametrize("penalty", NORMS, ids=repr)
@pytest.mark.parametrize("lam", [0.3, 0.8])
def test_a_shifted_and_constrained_block(penalty, lam):
    x, centre = np.random.default_rng(0).normal(size=(2, 3, 4))
    centre[0] = 0
    w = cp.Variable(x.shape, nonneg=True)
    minimise(cp.sum_squares(w - x) / 2 + lam * penalty_term(penalty, w - centre))
    np.testing.assert_allclose(shifted_prox(penalty, x, centre, 0.5, 2 * lam, True), w.value, atol=2e-5)


@pytest.mark.parametrize("penalty", NORMS, ids=repr)
def test_the_dual_norm_is_where_the_prox_reaches_zero(penalty):
    z = np.random.default_rng(1).normal(size=(3, 4)) * [1, 0.1, 0, 2]
    w = cp.Variable(z.shape)
    minimise(-cp.sum(cp.multiply(z, w)), [penalty_term(penalty, w) <= 1])
    lam = dual_norm(penalty, z)
    assert lam == pytest.approx((z * w.value).sum(), rel=1e-7)
    assert prox(penalty, z, 1.0, 0.999 * lam).any()
    assert not prox(penalty, z, 1.0, 1.001 * lam).any()
    assert dual_norm(penalty, 0 * z) == 0


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (ElasticNet(1.5), "l1_ratio of ElasticNet must be a number at least 0 and at most 1, not 1.5"),
        (NonNegative(SparseGroup(np.nan)), "l1_ratio of SparseGroup"),
        (MCP(np.inf), "above 1 and finite"),
        (SCAD(2), "above 2"),
        (Huber("1"), "threshold"),
    ],
)
def test_a_field_out_of_bounds_is_named(wrong, message):
    with pytest.raises(InputError, match=message):
        check_fields(wrong)
