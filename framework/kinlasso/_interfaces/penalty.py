"""The penalty interface: a `NamedTuple`, its traits, and methods for these generic functions."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from kinlasso._jit.dispatch import Generic

Penalty: TypeAlias = Any
"""A penalty is a `NamedTuple` of numbers with methods for `value` and `prox`.

With the trait `separable`, its methods take one coefficient at a time. Otherwise they take a block, which
is a 2-D array with a column for each feature of one group and a row for each task or class. Under
the trait `couples_features`, all features are one group.

If a penalty or a loss has a field named `y_scale`, the estimators set it to a robust standard deviation of
y, so that a fit need not depend on the units of y.
"""


@Generic
def value(penalty: Penalty, w: Any, lam: float) -> Any:
    """Evaluate the penalty P(w; λ). Every penalty needs this method.

    Parameters
    ----------
    penalty : Penalty
        The penalty, whose type selects the method.
    w : float or ndarray of shape (n_rows, group_size)
        One coefficient if the penalty is separable, and otherwise one block.
    lam : float
        λ times the block's weight, which is finite and not negative.

    Returns
    -------
    float
        P(w; λ), which is 0 at w = 0 and never negative.

    Examples
    --------
    >>> from kinlasso.plugin import value
    >>> from kinlasso_plugins.penalties import L1
    >>> value(L1(), -3.0, 0.5)
    1.5
    """


@Generic
def prox(penalty: Penalty, x: Any, step: float, lam: float) -> Any:
    """Apply the penalty's proximal operator. Every penalty needs this method.

    Parameters
    ----------
    penalty : Penalty
        The penalty, whose type selects the method.
    x : float or ndarray of shape (n_rows, group_size)
        The point to shrink, which the method must not modify.
    step : float
        The step size, which may be any positive number.
    lam : float
        λ times the block's weight, which is finite and not negative.

    Returns
    -------
    float or ndarray
        The w that minimises ½‖w − x‖² + step·P(w; λ), shaped like `x`.

    Examples
    --------
    >>> from kinlasso.plugin import prox
    >>> from kinlasso_plugins.penalties import L1
    >>> prox(L1(), 3.0, 2.0, 0.5)
    2.0
    """


@Generic
def subdifferential_distance(penalty: Penalty, w: Any, gradient: Any, lam: float) -> Any:
    """Measure how far w is from a stationary point. This method is optional, as `prox` can stand in.

    Parameters
    ----------
    penalty : Penalty
        The penalty, whose type selects the method.
    w : float or ndarray of shape (n_rows, group_size)
        One coefficient or one block.
    gradient : float or ndarray
        The gradient of the smooth part of the objective at `w`, shaped like `w`.
    lam : float
        λ times the block's weight, which is finite and not negative.

    Returns
    -------
    float
        The Euclidean distance from −gradient to the subdifferential ∂P(w; λ).
    """


@Generic
def conjugate(penalty: Penalty, z: Any, lam: float) -> Any:
    """Evaluate the penalty's convex conjugate. This method is optional, and the duality gap needs it.

    Parameters
    ----------
    penalty : Penalty
        The penalty, whose type selects the method.
    z : float or ndarray of shape (n_rows, group_size)
        The dual variable of one coefficient or one block.
    lam : float
        λ times the block's weight, which is finite and not negative.

    Returns
    -------
    float
        The supremum over w of z·w − P(w; λ), which may be infinite.
    """


@Generic
def dual_norm(penalty: Penalty, z: Any) -> Any:
    """Evaluate the penalty's dual norm. This method is optional, and the duality gap needs it.

    Parameters
    ----------
    penalty : Penalty
        The penalty, whose type selects the method.
    z : float or ndarray of shape (n_rows, group_size)
        The dual variable of one coefficient or one block.

    Returns
    -------
    float
        The least λ for which z is in the subdifferential ∂P(0; λ). From that λ on, the conjugate is 0.
    """


@dataclass(frozen=True)
class NonNegative:
    """A penalty together with the constraint that no final coefficient is negative.

    Parameters
    ----------
    penalty : Penalty
        The penalty to constrain.

    Examples
    --------
    >>> from kinlasso.plugin import NonNegative
    >>> from kinlasso_plugins.penalties import ElasticNet
    >>> NonNegative(ElasticNet(0.3)).about
    'ElasticNet, with no coefficient negative.'
    """

    penalty: Penalty

    @property
    def about(self) -> str:
        """The line that describes this penalty in `kinlasso plugins list`."""
        return f"{type(self.penalty).__name__}, with no coefficient negative."
