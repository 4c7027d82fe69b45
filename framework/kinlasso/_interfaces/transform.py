"""Features that a stage has transformed, and the way back to the features of the data."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Floats, Matrix
from kinlasso._data.tasks import Tasks


@dataclass(frozen=True, eq=False)
class Transform:
    """Features z_j = shift_j + slope_j·x_j, on which the problems after a stage are solved.

    The penalty and the ridge term act on z's coefficients θ. All that plugins and users see remains in terms
    of w_j = slope_j·θ_j: the knowledge, a problem's centre and anchor, the bounds, and the solutions.

    Parameters
    ----------
    data : Tasks
        The training rows that the stage was given.
    slope : array of shape (features,) or (tasks, features)
        The slopes. A pooled model needs the same ones in all tasks.
    shift : float or array like `slope`, default 0
        The shifts, which end up in the intercepts.
    values : array of shape (observations, features), optional
        Values that stand in for z on the training rows, such as leave-one-out predictions.
    nonnegative : bool, default False
        Whether θ must be at least 0, so that each w_j has the sign of its slope.

    Examples
    --------
    >>> from kinlasso.plugin import Stage, Transform
    >>> class WithinTasks(Stage):
    ...     transforms_features = True
    ...
    ...     def learn(self, data, known, setup):
    ...         within, _ = data.variances()
    ...         return known.changed(transform=Transform(data, within.clip(0.01) ** -0.5))
    """

    data: Tasks
    slope: Floats
    shift: Floats | float = 0.0
    _: KW_ONLY
    values: Matrix | None = None
    nonnegative: bool = False

    @cached_property
    def transformed(self) -> Tasks:
        """The training rows with z as their features."""
        data, Z = self.data, self.values
        if Z is None:
            Z = data.X[data.rows] * self._by_task(self.slope)[data.task]
            Z = Z + self._by_task(self.shift)[data.task] if np.any(self.shift) else Z
        Z = sparse.csr_array(Z) if sparse.issparse(Z) else np.ascontiguousarray(Z, np.float64)
        return replace(data, X=Z, rows=np.arange(len(data.rows)), whole=None, kept=None)

    def _by_task(self, values: Floats | float) -> Floats:
        return np.broadcast_to(values, (self.data.n_tasks, self.data.n_features))

    def _bounds(self, bounds: Floats | None, nonnegative: bool) -> Floats | None:
        """Convert the bounds on w, with the constraint w ≥ 0 if there is one, to bounds on θ."""
        if bounds is None and not nonnegative:
            return None
        slope = self._by_task(self.slope)
        free = np.multiply.outer([-np.inf, np.inf], np.ones(slope.shape))
        lower, upper = free if bounds is None else bounds
        ends = np.array([lower.clip(0) if nonnegative else lower, upper])
        return np.sort(np.divide(ends, slope, out=free, where=slope != 0), axis=0)
