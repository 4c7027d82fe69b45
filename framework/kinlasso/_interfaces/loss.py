"""The loss interface: a `NamedTuple`, its traits, and methods for these generic functions.

A loss is half the deviance, so it is never negative. With the trait `separable` it defines `loss_value`
and `derivatives` on one row, and the functions on strata follow from them. Any other loss defines
`stratum_value` and `stratum_derivatives` itself.

In a stratum, `y` is rows × columns, sorted by its first column: one column of numbers, a column of
shares per class, or time and event. `eta`, the linear predictor, is outputs × rows, with one output
unless there are classes. Labels may be soft, anywhere from 0 to 1.
"""

from typing import Any, TypeAlias

from kinlasso._data.arrays import Floats
from kinlasso._interfaces.traits import traits
from kinlasso._jit.dispatch import Generic

Loss: TypeAlias = Any


@Generic
def loss_value(loss: Loss, y: float, eta: float) -> Any:
    """ℓ(y, η) on one row."""


@Generic
def derivatives(loss: Loss, y: float, eta: float) -> Any:
    """The first and the second derivative of ℓ(y, η) in η, as a pair."""


@Generic
def loss_conjugate(loss: Loss, y: float, z: float) -> Any:
    """Optional: ℓ*(y, z), the supremum over η of z·η − ℓ(y, η), which may be infinite."""


@Generic
def stratum_value(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> Any:
    """The weighted sum of the loss over a stratum."""


@Generic
def stratum_derivatives(
    loss: Loss, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    """Write the gradient of `stratum_value` and its Hessian's diagonal, both shaped like `eta`."""


@Generic
def stratum_conjugate(loss: Loss, y: Floats, z: Floats, weight: Floats) -> Any:
    """Optional: the conjugate of `stratum_value` at `z`, which is shaped like `eta`."""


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
