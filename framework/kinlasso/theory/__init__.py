"""The error that a two-stage strategy reaches on Gaussian data, in the limit of many features.

It needs no data, only a `Setting`. docs/theory.md has the equations and their assumptions.
"""

from kinlasso.theory._forecast import ConvergenceError, Forecast, optimize, strategies
from kinlasso.theory._setting import Setting

__all__ = ["ConvergenceError", "Forecast", "Setting", "optimize", "strategies"]
