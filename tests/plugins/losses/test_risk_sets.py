"""Both rules for ties, with late entry, against their definitions."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from kinlasso._model.held_out import plain_rows
from kinlasso.plugin import declare, stratum_derivatives, stratum_value
from kinlasso.testing import ConformanceError, check_loss
from kinlasso_plugins.families import Survival
from kinlasso_plugins.families.survival.risk_sets import RiskSets, risk_pairs
from kinlasso_plugins.losses import Cox, CoxEfron


def intervals(rng, n=23):
    start = rng.integers(0, 8, n)
    y = np.c_[start + rng.integers(1, 5, n), rng.random(n) < 0.7, start].astype(float)
    return y[np.argsort(y[:, 0])]


def by_definition(y, eta, weight, efron):
    """The loss, its gradient and curvature, and the log cumulative hazard, one tied event at a time."""
    value, gradient, curvature, steps = -(weight * y[:, 1]) @ eta, -weight * y[:, 1], 0, []
    for time in np.unique(y[y[:, 1] == 1, 0]):
        at_risk = (time <= y[:, 0]) & (y[:, 2] < time if y.shape[1] > 2 else True)
        failed = (y[:, 0] == time) & (y[:, 1] == 1)
        gone = np.arange(total := weight[failed].sum())
        mass, gone = np.minimum(total - gone, 1), gone * efron
        terms = np.where(at_risk, eta + np.log(weight * (1 - failed * gone[:, None] / total)), -np.inf)
        log_risk = logsumexp(terms, axis=1)
        p = np.exp(terms - log_risk[:, None])
        value += mass @ (log_risk - np.log(total - gone))
        gradient, curvature = gradient + mass @ p, curvature + mass @ (p - p * p)
        steps.append(logsumexp(-log_risk, b=mass))
    return value, gradient, curvature, np.logaddexp.accumulate(steps)


@pytest.mark.parametrize("efron", [False, True])
@pytest.mark.parametrize("columns", [2, 3])
@given(seed=st.integers(0, 999), spread=st.sampled_from([1, 40, 2000]), unit=st.sampled_from([1, 0.37, 300]))
def test_the_loss_and_the_baseline_are_as_defined(efron, columns, seed, spread, unit):
    rng, loss = np.random.default_rng(seed), CoxEfron() if efron else Cox()
    y = intervals(rng)[:, :columns].copy()
    eta, weight = spread * rng.normal(size=(1, len(y))), unit * rng.integers(1, 4, len(y)).astype(float)
    value, *derivatives, hazard = by_definition(y, eta[0], weight, efron)
    found = np.empty((2, *eta.shape))
    stratum_derivatives(loss, y, eta, weight, *found)
    assert stratum_value(loss, y, eta, weight) == pytest.approx(value, rel=1e-8)
    assert_allclose(found[:, 0], derivatives, rtol=1e-6, atol=1e-6 * unit)
    assert_allclose(RiskSets.of(y, eta[0], weight).log_cumulative_hazard(efron), hazard, atol=1e-6)
    errors = Survival(loss).measures.errors(plain_rows(y, eta.T, weight, np.zeros(len(y), int)))
    assert weight @ errors / 2 == pytest.approx(value, rel=1e-6)


@given(st.integers(0, 999), st.sampled_from([2, 3]))
def test_the_pairs_of_the_separation_check_imply_every_comparison_and_no_other(seed, columns):
    y = intervals(np.random.default_rng(seed))[:, :columns]
    leads = (y[:, 1, None] == 1) & (y[:, 0, None] <= y[:, 0]) & (y[:, 2:].sum(axis=1) < y[:, 0, None])
    reach = np.eye(len(y))
    reach[tuple(pairs := risk_pairs(y))] = 1
    assert leads[tuple(pairs)].all()
    assert np.linalg.matrix_power(reach, len(y))[leads].all()


@declare(outcome="survival", late_entry=True)
class Careless(NamedTuple):
    pass


@stratum_value.register(Careless)
def _value(loss, y, eta, weight):
    return stratum_value(Cox(), y[:, :2].copy(), eta, weight)


@stratum_derivatives.register(Careless)
def _derivatives(loss, y, eta, weight, gradient, curvature):
    stratum_derivatives(Cox(), y[:, :2].copy(), eta, weight, gradient, curvature)


@pytest.mark.exhaustive
def test_a_false_claim_of_late_entry_is_caught():
    with pytest.raises(ConformanceError, match="With late_entry=True"):
        check_loss(Careless(), examples=20)
