"""The term that turns a log-likelihood into half a deviance."""

import math

from kinlasso.plugin import Floats, compiled
from kinlasso_plugins.losses.elementary import logarithms


@compiled
def xlogx(x: float) -> float:
    """Return x·log x. It is 0 at 0 or within rounding error of 0, and infinite for a negative x."""
    if x > 0:
        return x * math.log(x)
    return 0.0 if x > -1e-12 else math.inf


@compiled
def sum_of_xlogx(x: Floats, weight: Floats) -> float:
    """Return Σ weight·`xlogx`(x), which costs little for zeros and ones."""
    plain = True
    for i in range(len(x)):
        plain &= (x[i] == 0) | (x[i] == 1)
    if plain:
        return 0.0
    logs, least = x.copy(), 0.0
    for i in range(len(x)):
        logs[i], least = max(x[i], 0.0), min(x[i], least)
    logarithms(logs, 0.0)
    total = 0.0
    for i in range(len(x)):
        total += weight[i] * max(x[i], 0.0) * logs[i]
    return total if least > -1e-12 else math.inf
