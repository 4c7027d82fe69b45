"""The term that turns a log-likelihood into half a deviance."""

import math

from kinlasso.plugin import compiled


@compiled
def xlogx(x: float) -> float:
    """x·log x, which is 0 at 0, or within rounding of it, and infinite below."""
    if x > 0:
        return x * math.log(x)
    return 0.0 if x > -1e-12 else math.inf
