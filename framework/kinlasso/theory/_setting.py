"""The model of common and individual supports, which the theory solves and `make_two_stage` draws from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kinlasso._errors import InputError


@dataclass(frozen=True, init=False)
class Setting:
    """The sizes, sparsity and noise of K tasks on N features, in the limit of large N.

    The first task is the target.

    Parameters
    ----------
    alpha : array-like of shape (K,)
        Each task's number of rows, divided by N.
    pi : array-like of shape (K + 1,)
        The proportion of the features that affect all tasks, and then the proportion that affect each task
        alone. They sum to at most 1.
    sigma : float or array-like of shape (K,)
        The standard deviation of the noise, for all tasks or for each.
    """

    alpha: tuple[float, ...]
    pi: tuple[float, ...]
    sigma: tuple[float, ...]

    def __init__(self, alpha: ArrayLike, pi: ArrayLike, sigma: ArrayLike) -> None:
        sizes, shares, noise = _numbers("alpha", alpha), _numbers("pi", pi), _numbers("sigma", sigma)
        tasks = len(sizes)
        if min(sizes) == 0:
            raise InputError("alpha must be above 0: every task needs rows.")
        if len(shares) != tasks + 1:
            raise InputError(
                f"pi needs {tasks + 1} values, the common share and one for each value of alpha, "
                f"but has {len(shares)}."
            )
        if sum(shares) > 1 + 1e-12:
            raise InputError(f"pi holds shares of the features, but they sum to {sum(shares):g}, above 1.")
        if len(noise) not in (1, tasks):
            raise InputError(f"sigma needs one value, or as many as alpha ({tasks}), but has {len(noise)}.")
        object.__setattr__(self, "alpha", sizes)
        object.__setattr__(self, "pi", shares)
        object.__setattr__(self, "sigma", noise * (tasks // len(noise)))


def _numbers(name: str, given: ArrayLike) -> tuple[float, ...]:
    mistake = InputError(f"{name} must be one or more finite numbers, none negative, not {given!r}.")
    try:
        values = np.array(given, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise mistake from None
    if values.ndim > 1 or not values.size or not np.all(np.isfinite(values) & (values >= 0)):
        raise mistake
    return tuple(values.tolist())
