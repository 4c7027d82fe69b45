"""Newton's method for the equations of state, along a path of λ.

Fixed-point iteration slows without limit as λ falls, where many of the optima lie. Newton's method does not,
but it needs a start: the previous solution or, failing that, some fixed-point iterations.
"""

import math

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._jit.kernel import compiled, kernel
from kinlasso.theory._equations import Stage, equations
from kinlasso.theory._gaussian import FAR


@kernel
def solve_path(stage: Stage, lambdas: Floats, state: Floats, errors: Floats) -> None:
    """Fill `errors`, with NaN where no solution was found. `state` is a guess, and then the last solution."""
    # No field has a deviation near `ceiling`, so nothing passes a threshold that high.
    ceiling = (
        FAR
        * stage.leeway
        * (1 + stage.kappa)
        * math.sqrt(4 + stage.power / stage.alpha + stage.pooled_variance)
    )
    for i in range(len(lambdas)):
        lam = min(lambdas[i], stage.alpha * ceiling)
        state[0] = max(state[0], math.log(lam / stage.alpha))
        errors[i] = _newton(stage, lam, state)
        if math.isnan(errors[i]):
            errors[i] = _iterate(stage, lam, state)


@compiled
def _iterate(stage: Stage, lam: float, state: Floats) -> float:
    """Iterate from a fit of zeros, in ever longer and more damped runs, until Newton's method can finish."""
    variance = stage.power / stage.alpha
    residual = np.empty(len(state))
    for run in range(6):
        state[0], state[1] = math.log(lam / stage.alpha + math.sqrt(variance)), math.log(variance)
        state[2], state[3] = 0.0, stage.kappa
        for _ in range(8 * 4**run):
            equations(stage, lam, state, residual)
            for i in range(len(state)):
                state[i] += residual[i] / 2 ** (run + 1)
        error = _newton(stage, lam, state)
        if not math.isnan(error):
            return error
    return math.nan


@compiled
def _newton(stage: Stage, lam: float, state: Floats) -> float:
    """Write the solution into `state` and return its error. On failure, return NaN and leave `state`."""
    size = len(state)
    point, trial, residual, moved = state.copy(), np.empty(size), np.empty(size), np.empty(size)
    system = np.empty((size, size + 1))
    error = equations(stage, lam, point, residual)
    for _ in range(30):
        # τ² is a difference of terms as large as ρ, which limits how well a small one can be known.
        rounding = 1e-15 * (1 + (1 + stage.kappa) ** 2 * stage.power / stage.alpha / math.exp(point[1]))
        distance = _norm(residual)
        if distance < min(1e-11 + 10 * rounding, 1e-4):
            for i in range(size):
                state[i] = point[i]
            return error

        nudge = math.sqrt(rounding)
        for j in range(size):
            point[j] += nudge
            equations(stage, lam, point, moved)
            point[j] -= nudge
            for i in range(size):
                system[i, j] = (moved[i] - residual[i]) / nudge
            system[j, size] = -residual[j]
        step = _eliminate(system)

        length = min(1.0, 2 / _norm(step))
        for _ in range(10):
            for i in range(size):
                trial[i] = point[i] + length * step[i]
            error = equations(stage, lam, trial, residual)
            if _norm(residual) < distance:
                break
            length /= 2
        else:
            break
        point, trial = trial, point
    return math.nan


@compiled
def _norm(vector: Floats) -> float:
    total = 0.0
    for entry in vector:
        total += entry * entry
    return math.sqrt(total)


@compiled
def _eliminate(system: Floats) -> Floats:
    """Solve the augmented matrix [J | b] in place. numba's LAPACK takes seconds to compile, and raises."""
    size = len(system)
    for column in range(size):
        for row in range(column + 1, size):
            if abs(system[row, column]) > abs(system[column, column]):
                for j in range(size + 1):
                    system[row, j], system[column, j] = system[column, j], system[row, j]
        for row in range(size):
            if row != column:
                factor = system[row, column] / system[column, column]
                for j in range(size + 1):
                    system[row, j] -= factor * system[column, j]
    solution = np.empty(size)
    for row in range(size):
        solution[row] = system[row, size] / system[row, row]
    return solution
