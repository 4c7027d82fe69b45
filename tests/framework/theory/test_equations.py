import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from kinlasso import theory
from kinlasso.theory._gaussian import corner

PAPER = theory.Setting((0.4, 0.8), (0.10, 0.09, 0.09), 0.1)
UNEQUAL = theory.Setting((0.5, 0.3, 0.9), (0.12, 0.05, 0.1, 0.02), (0.2, 0.5, 0.1))


def at(setting, lambda1, lambda2, kappa, delta_lambda):
    params = {"lambda1": lambda1, "lambda2": lambda2, "kappa": kappa, "delta_lambda": delta_lambda}
    return theory.optimize(setting, "joint", params)


def normal(x):
    return np.exp(-np.square(x) / 2) / math.sqrt(2 * math.pi)


@given(st.floats(-3, 3), st.floats(0.01, 3), st.floats(-0.999, 0.999))
def test_corner_moments_match_quadrature(q, p, r):
    s = math.sqrt(1 - r * r)

    def given_a(a):
        z = (r * a - q) / s
        mass, first = special.ndtr(z), s * (z * special.ndtr(z) + normal(z))
        return normal(a) * np.array([mass, s * z * first + s * s * mass, (a - p) * first, first])

    expected = [*integrate.quad_vec(given_a, p, 10, epsabs=1e-13)[0][:3], given_a(p)[3]]
    assert corner(p, q, r) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("lambda2", "kappa", "delta_lambda", "error"),
    [
        (0.08, 0, 0, 0.02845),
        (0.08, 1, 0, 0.03039),
        (0.08, 0.5, 0, 0.02781),
        (0.05, 0, 0.1, 0.02619),
        (0.05, 0.5, 0.1, 0.02783),
        (0.05, 1, 0.1, 0.03078),
        (0.05, 0.2, 0.5, 0.02790),
    ],
)
def test_errors_match_an_independent_implementation(lambda2, kappa, delta_lambda, error):
    forecast = at(PAPER, 0.204135, lambda2, kappa, delta_lambda)
    assert forecast.error == pytest.approx(error, abs=5e-6)
    assert forecast.pooled_error == pytest.approx(0.094509, abs=5e-7)


def state_evolution(alpha, share, sigma, threshold):
    """A plain Lasso's λ and error at a threshold in deviations, by Bayati and Montanari's recursion."""
    z = np.linspace(-9, 9, 1201)
    weight = normal(z) * (z[1] - z[0])
    variance = 1.0
    for _ in range(60):
        tau, risk = math.sqrt(variance), 0.0
        for mass, truth in [(share * weight[::10, None] * 10, z[::10, None]), (1 - share, 0.0)]:
            field = truth + tau * z
            estimate = field - np.clip(field, -threshold * tau, threshold * tau)
            risk += np.sum(mass * weight * (estimate - truth) ** 2)
        variance = (risk + sigma**2) / alpha
    active = 2 * share * special.ndtr(-threshold * tau / math.hypot(1, tau))
    active += 2 * (1 - share) * special.ndtr(-threshold)
    return threshold * tau * (alpha - active), alpha * (risk + sigma**2)


@pytest.mark.parametrize("lambda1", [0.01, 1])
def test_without_transfer_the_second_stage_is_a_plain_lasso(lambda1):
    lambda2, error = state_evolution(0.5, 0.17, 0.2, threshold=1.3)
    assert at(UNEQUAL, lambda1, lambda2, 0, 0).error == pytest.approx(error, rel=1e-3)


def test_with_ample_rows_a_tiny_penalty_is_least_squares():
    setting = theory.Setting((3, 1), (0.2, 0.1, 0.1), 0.5)
    assert at(setting, 0.3, 1e-8, 0.7, 0).error == pytest.approx(3 * 0.25 * (1 + 1 / (3 - 1)), rel=1e-6)


def test_infinite_penalties_leave_the_variance_of_y():
    assert at(UNEQUAL, 0.3, math.inf, 0, 0).error == pytest.approx(0.5 * (0.17 + 0.04))
    assert at(UNEQUAL, math.inf, 0.1, 1, math.inf).error == pytest.approx(0.5 * (0.17 + 0.04))


def test_an_infinite_delta_is_the_limit_of_large_ones():
    assert at(UNEQUAL, 0.3, 0.1, 0.4, math.inf).error == pytest.approx(at(UNEQUAL, 0.3, 0.1, 0.4, 50).error)


def test_the_pooled_error_is_the_sum_of_each_task_s():
    def as_target(k):
        order = np.roll(np.arange(3), -k)
        alpha, own, sigma = (np.array(v)[order] for v in (UNEQUAL.alpha, UNEQUAL.pi[1:], UNEQUAL.sigma))
        return theory.optimize(theory.Setting(alpha, (0.12, *own), sigma), "pooled")

    assert sum(as_target(k).error for k in range(3)) == pytest.approx(as_target(0).pooled_error, rel=1e-6)


def test_a_source_may_be_split_in_two():
    whole = theory.Setting((0.4, 0.8), (0.1, 0.05, 0), 0.1)
    halves = theory.Setting((0.4, 0.3, 0.5), (0.1, 0.05, 0, 0), 0.1)
    assert at(halves, 0.2, 0.05, 0.5, 0.1).error == pytest.approx(at(whole, 0.2, 0.05, 0.5, 0.1).error)


def test_random_settings_converge():
    rng = np.random.default_rng(0)
    for _ in range(300):
        tasks = rng.integers(2, 6)
        pi, sigma = rng.dirichlet(np.ones(tasks + 2))[:-1], rng.choice([0, 0.01, 0.1, 1], tasks)
        setting = theory.Setting(10 ** rng.uniform(-2, 1, tasks), pi, sigma)
        lambda1, lambda2, delta_lambda = 10 ** rng.uniform(-3, 1, 3)
        error = at(setting, lambda1, lambda2, rng.uniform(0, 1.5), delta_lambda).error
        assert setting.alpha[0] * sigma[0] ** 2 < error < math.inf


def test_a_failure_to_converge_is_an_error():
    with pytest.raises(theory.ConvergenceError, match="try a larger lambda1"):
        at(PAPER, 1e-300, 1e-300, 1e200, 0)
