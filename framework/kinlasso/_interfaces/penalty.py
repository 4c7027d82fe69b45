"""The penalty interface: a `NamedTuple`, its traits, and methods for these generic functions.

`value` and `prox` are required. With the trait `separable`, `w`, `x` and `gradient` are numbers.
Otherwise they are one block, a 2-D array: a column per feature of one group, and a row per task or
class. `lam` is λ times the block's weight, finite and not negative.

A field named `y_scale`, in a penalty or a loss, is set by the estimators to the spread of y, so that
a fit need not depend on y's units.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from kinlasso._jit.dispatch import Generic

Penalty: TypeAlias = Any


@Generic
def value(penalty: Penalty, w: Any, lam: float) -> Any:
    """P(w; λ), which is 0 at w = 0 and never negative."""


@Generic
def prox(penalty: Penalty, x: Any, step: float, lam: float) -> Any:
    """The w that minimises ½‖w − x‖² + step·P(w; λ). It leaves `x` unchanged."""


@Generic
def subdifferential_distance(penalty: Penalty, w: Any, gradient: Any, lam: float) -> Any:
    """Optional: the distance from −gradient to ∂P(w; λ), which is 0 where w is stationary."""


@Generic
def conjugate(penalty: Penalty, z: Any, lam: float) -> Any:
    """Optional: P*(z; λ), the supremum over w of z·w − P(w; λ), which may be infinite."""


@Generic
def dual_norm(penalty: Penalty, z: Any) -> Any:
    """Optional: the least λ for which z is in ∂P(0; λ). The conjugate is 0 from that λ on."""


@dataclass(frozen=True)
class NonNegative:
    """Any penalty, with the constraint that no final coefficient is negative."""

    penalty: Penalty

    @property
    def about(self) -> str:
        return f"{type(self.penalty).__name__}, with no coefficient negative."
