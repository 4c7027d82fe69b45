"""The term that turns a log-likelihood into half a deviance."""

import math

from kinlasso.plugin import compiled


@compiled
def xlogx(x: float) -> float:
    """Return x·log x. It is 0 at 0 or within rounding error of 0, and infinite for a negative x."""
    if x > 0:
        return x * math.log(x)
    return 0.0 if x > -1e-12 else math.inf
