"""The loss interface: a `NamedTuple`, its traits, and methods for these generic functions."""

from typing import Any, TypeAlias

from kinlasso._data.arrays import Floats
from kinlasso._interfaces.traits import traits
from kinlasso._jit.dispatch import Generic

Loss: TypeAlias = Any
"""A loss is a `NamedTuple` of numbers whose methods give half the deviance, which is never negative.

With the trait `separable`, it defines `loss_value` and `derivatives` on one row, and the functions on a
stratum (the rows of one task) follow from them. Any other loss defines `stratum_value` and
`stratum_derivatives` itself. Class labels may be soft, which means anywhere from 0 to 1.
"""


@Generic
def loss_value(loss: Loss, y: float, eta: float) -> Any:
    """Return ℓ(y, η), half the deviance of one row. Every separable loss needs this method."""


@Generic
def derivatives(loss: Loss, y: float, eta: float) -> Any:
    """Return the first and second derivatives of ℓ(y, η) in η. Every separable loss needs this method."""


@Generic
def loss_conjugate(loss: Loss, y: float, z: float) -> Any:
    """Return the supremum over η of z·η − ℓ(y, η). This method is optional, for the duality gap."""


@Generic
def stratum_value(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> Any:
    """Return the weighted sum of the loss over one task. A loss that is not separable needs this method.

    Parameters
    ----------
    y : ndarray of shape (n_rows, n_columns)
        The outcomes, sorted by the first column. They are one column of numbers, a column of proportions
        for each class, or time and event. With the trait `late_entry`, start times may follow.
    eta : ndarray of shape (n_outputs, n_rows)
        The linear predictor. There is one output, or one for each unordered class.
    weight : ndarray of shape (n_rows,)
        The rows' positive weights.
    """


@Generic
def stratum_derivatives(
    loss: Loss, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    """Write the gradient of `stratum_value` in η, and its Hessian's diagonal, into arrays shaped like η.

    A loss that is not separable needs this method.
    """


@Generic
def stratum_conjugate(loss: Loss, y: Floats, z: Floats, weight: Floats) -> Any:
    """Return the supremum over η of z·η − `stratum_value`. This method is optional, for the duality gap."""


@stratum_value.when(lambda kind: traits(kind).separable)
def _sum_of_values(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> float:
    total = 0.0
    for i in range(len(weight)):
        total += weight[i] * loss_value(loss, y[i, 0], eta[0, i])
    return total


@stratum_derivatives.when(lambda kind: traits(kind).separable)
def _derivatives_by_row(
    loss: Loss, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    for i in range(len(weight)):
        first, second = derivatives(loss, y[i, 0], eta[0, i])
        gradient[0, i] = weight[i] * first
        curvature[0, i] = weight[i] * second


@stratum_conjugate.when(lambda kind: loss_conjugate.find(kind) is not None)
def _sum_of_conjugates(loss: Loss, y: Floats, z: Floats, weight: Floats) -> float:
    total = 0.0
    for i in range(len(weight)):
        total += weight[i] * loss_conjugate(loss, y[i, 0], z[0, i] / weight[i])
    return total
