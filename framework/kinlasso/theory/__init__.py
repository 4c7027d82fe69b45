"""The error that a two-stage strategy reaches on Gaussian data, in the limit of many features.

It needs no data, only a `Setting`. The manual has the equations and their assumptions.

Examples
--------
>>> from kinlasso import theory
>>> setting = theory.Setting(alpha=(0.4, 0.8), pi=(0.1, 0.09, 0.09), sigma=0.1)
>>> [round(theory.optimize(setting, name).error, 4) for name in ("separate", "joint")]
[0.0273, 0.0231]
"""

from kinlasso.theory._forecast import ConvergenceError, Forecast, optimize, strategies
from kinlasso.theory._setting import Setting

__all__ = ["ConvergenceError", "Forecast", "Setting", "optimize", "strategies"]
