"""The penalty interface: a `NamedTuple`, its traits, and methods for these generic functions."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from kinlasso._jit.dispatch import Generic

Penalty: TypeAlias = Any
"""A penalty is a `NamedTuple` of numbers with methods for `value` and `prox`.

With the trait `separable`, its methods take one coefficient at a time. Otherwise they take a block, which
is a 2-D array with a column for each feature of one group and a row for each task or class. Under
the trait `couples_features`, all features are one group. In every method, `w`, `x`, `z` and `gradient` are
such a number or block, and `lam` is λ times the block's weight, which is finite and not negative.

If a penalty or a loss has a field named `y_scale`, the estimators set it to a robust standard deviation of
y, so that a fit need not depend on the units of y.
"""


@Generic
def value(penalty: Penalty, w: Any, lam: float) -> Any:
    """Return P(w; λ), which is 0 at w = 0 and never negative. Every penalty needs this method."""


@Generic
def prox(penalty: Penalty, x: Any, step: float, lam: float) -> Any:
    """Return the w that minimises ½‖w − x‖² + step·P(w; λ). Every penalty needs this method.

    The step may be any positive number. The method must not modify `x`.
    """


@Generic
def subdifferential_distance(penalty: Penalty, w: Any, gradient: Any, lam: float) -> Any:
    """Return the Euclidean distance from −gradient to the subdifferential ∂P(w; λ).

    The gradient is that of the smooth part of the objective. This method is optional, as `prox` can stand in.
    """


@Generic
def conjugate(penalty: Penalty, z: Any, lam: float) -> Any:
    """Return the supremum over w of z·w − P(w; λ), which may be infinite.

    This method is optional, and the duality gap needs it.
    """


@Generic
def dual_norm(penalty: Penalty, z: Any) -> Any:
    """Return the least λ for which z is in the subdifferential ∂P(0; λ). From there on, the conjugate is 0.

    This method is optional, and the duality gap needs it.
    """


@dataclass(frozen=True)
class NonNegative:
    """A penalty together with the constraint that no final coefficient is negative."""

    penalty: Penalty

    @property
    def about(self) -> str:
        """The line that describes this penalty in `kinlasso plugins list`."""
        return f"{type(self.penalty).__name__}, with no coefficient negative."
