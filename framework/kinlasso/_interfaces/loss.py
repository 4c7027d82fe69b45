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
    """Evaluate the loss on one row. Every separable loss needs this method.

    Parameters
    ----------
    loss : Loss
        The loss, whose type selects the method.
    y, eta : float
        The outcome and the linear predictor η.

    Returns
    -------
    float
        ℓ(y, η), which is half the row's deviance.

    Examples
    --------
    >>> from kinlasso.plugin import loss_value
    >>> from kinlasso_plugins.losses import Squared
    >>> loss_value(Squared(), 1.0, 4.0)
    4.5
    """


@Generic
def derivatives(loss: Loss, y: float, eta: float) -> Any:
    """Differentiate the loss on one row with respect to η. Every separable loss needs this method.

    Parameters
    ----------
    loss : Loss
        The loss, whose type selects the method.
    y, eta : float
        The outcome and the linear predictor η.

    Returns
    -------
    tuple of float
        The first and the second derivative of ℓ(y, η).

    Examples
    --------
    >>> from kinlasso.plugin import derivatives
    >>> from kinlasso_plugins.losses import Logistic
    >>> derivatives(Logistic(), 1.0, 0.0)
    (-0.5, 0.25)
    """


@Generic
def loss_conjugate(loss: Loss, y: float, z: float) -> Any:
    """Evaluate the loss's convex conjugate on one row. This method is optional, and the duality gap needs it.

    Parameters
    ----------
    loss : Loss
        The loss, whose type selects the method.
    y, z : float
        The outcome and the dual variable.

    Returns
    -------
    float
        The supremum over η of z·η − ℓ(y, η), which may be infinite.
    """


@Generic
def stratum_value(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> Any:
    """Sum the loss over the rows of one task. A loss that is not separable needs this method.

    Parameters
    ----------
    loss : Loss
        The loss, whose type selects the method.
    y : ndarray of shape (n_rows, n_columns)
        The outcomes of one task, sorted by the first column. They are one column of numbers, a column of
        proportions for each class, or time and event. With the trait `late_entry`, start times may follow.
    eta : ndarray of shape (n_outputs, n_rows)
        The linear predictor. There is one output, or one for each class.
    weight : ndarray of shape (n_rows,)
        The rows' positive weights.

    Returns
    -------
    float
        The weighted sum of the loss.
    """


@Generic
def stratum_derivatives(
    loss: Loss, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    """Differentiate `stratum_value` with respect to η. A loss that is not separable needs this method.

    Parameters
    ----------
    loss : Loss
        The loss, whose type selects the method.
    y : ndarray of shape (n_rows, n_columns)
        The outcomes of one task, sorted by the first column. They are one column of numbers, a column of
        proportions for each class, or time and event. With the trait `late_entry`, start times may follow.
    eta : ndarray of shape (n_outputs, n_rows)
        The linear predictor. There is one output, or one for each class.
    weight : ndarray of shape (n_rows,)
        The rows' positive weights.
    gradient, curvature : ndarray of shape (n_outputs, n_rows)
        The arrays into which the method writes the gradient and the diagonal of the Hessian.
    """


@Generic
def stratum_conjugate(loss: Loss, y: Floats, z: Floats, weight: Floats) -> Any:
    """Evaluate the convex conjugate of `stratum_value`. This method is optional, for the duality gap.

    Parameters
    ----------
    loss : Loss
        The loss, whose type selects the method.
    y : ndarray of shape (n_rows, n_columns)
        The outcomes of one task, sorted by the first column. They are one column of numbers, a column of
        proportions for each class, or time and event. With the trait `late_entry`, start times may follow.
    z : ndarray of shape (n_outputs, n_rows)
        The dual variable.
    weight : ndarray of shape (n_rows,)
        The rows' positive weights.

    Returns
    -------
    float
        The supremum over η of z·η minus `stratum_value`, which may be infinite.
    """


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
