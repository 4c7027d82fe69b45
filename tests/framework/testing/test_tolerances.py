"""The kit judges a loss or a penalty on its own scale, so rounding fails none and smallness excuses none."""

import math
from typing import NamedTuple

import pytest

from kinlasso import plugin, testing
from kinlasso._interfaces.smoothness import roughness


@plugin.declare(separable=True)
class Saturating(NamedTuple):
    """Far from y its derivative is 0, give or take rounding. `kink` adds a true jump there."""

    kink: float = 0.0


@plugin.loss_value.register(Saturating)
def _saturating(loss, y, eta):
    return math.tanh((eta - y) ** 2) + loss.kink * max(eta - y - 5, 0.0)


@plugin.derivatives.register(Saturating)
def _saturating_derivatives(loss, y, eta):
    r = eta - y
    level = math.tanh(r * r)
    flat = 1 - level * level
    return 2 * r * flat + loss.kink * (r > 5), flat * (2 - 8 * r * r * level)


@plugin.declare(convex=True, separable=True)
class Linex(NamedTuple):
    size: float = 1.0
    slip: float = 1.0


@plugin.loss_value.register(Linex)
def _linex(loss, y, eta):
    return loss.size * (math.exp(eta - y) - (eta - y) - 1)


@plugin.derivatives.register(Linex)
def _linex_derivatives(loss, y, eta):
    return loss.slip * loss.size * (math.exp(eta - y) - 1), loss.size * math.exp(eta - y)


@plugin.declare(convex=True, separable=True)
class Steep(NamedTuple):
    pass


plugin.value.register(Steep)(lambda penalty, w, lam: 1e9 / 7 * lam * abs(w))
plugin.prox.register(Steep)(
    lambda penalty, x, step, lam: math.copysign(max(abs(x) - 1e9 / 7 * step * lam, 0.0), x)
)


def test_rounding_is_no_jump_but_a_small_kink_is():
    assert roughness(Saturating()) is None
    assert "jumps" in roughness(Saturating(kink=1e-6))


@pytest.mark.full
def test_right_plugins_pass_on_any_scale():
    testing.check_loss(Saturating(), examples=10)
    testing.check_loss(Linex(size=1e9), examples=30)
    testing.check_penalty(Steep(), examples=30)


def test_a_small_loss_does_not_hide_a_wrong_gradient(monkeypatch):
    monkeypatch.setattr("kinlasso.testing._rules._SHRINKING", 0)
    with pytest.raises(testing.ConformanceError, match="The gradient is the slope"):
        testing.check_loss(Linex(size=1e-9, slip=2.0), examples=10)
