"""Solutions inside folds that stopped short of their tolerance, and the one warning that a fit gives."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kinlasso._errors import warn
from kinlasso._interfaces.problem import Path
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.trial import Trial, first_least


class Shortfall(NamedTuple):
    """The gap at which a solver stopped, and the lower tolerance that was asked of it."""

    gap: float
    tol: float


def shortfalls(path: Path | None, tol: float) -> dict[int, Shortfall]:
    """Return by step the solutions of a path that did not reach `tol`."""
    gaps = [] if path is None else np.nan_to_num(path.gap, nan=np.inf, posinf=np.inf).tolist()
    return {step: Shortfall(gap, tol) for step, gap in enumerate(gaps) if gap > tol}


def decisive(found: Iterable[tuple[int, Shortfall]], trial: Trial) -> list[Shortfall]:
    """Keep those that can have changed the choice of λ: up to one step past the best, overall or for a task.

    Further down a path the solutions are the hardest to find, and the loss has turned up already.
    """
    last = max(trial.best_step(), first_least(trial.by_task).max(initial=0)) + 1
    return [shortfall for step, shortfall in found if step <= last]


def warn_unless_converged(setup: Setup, gap: float, in_folds: Sequence[Shortfall]) -> None:
    """Warn once, of the final fit's `gap` or else of the largest in the folds."""
    worst = max(in_folds, default=None)
    if worst is None or not gap <= setup.tol:
        setup._warn_unless_converged(
            gap, f" In the folds, the gap was up to {worst.gap:.2g}." if worst else ""
        )
        return
    message = (
        f"In the folds, the solver stopped at a relative gap of up to {worst.gap:.2g}, above their tolerance"
        f" of {worst.tol:g}. The final fit converged, but its hyperparameters may be poorly chosen."
        f" Raise max_iter (now {setup.max_iter}) or tol."
    )
    warn(ConvergenceWarning(message), stacklevel=4)
