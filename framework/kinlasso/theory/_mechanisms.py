"""Any mechanism as the theory sees it: a table of centres and weights at the nodes of a quadrature."""

from collections.abc import Sequence

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.problem import Problem
from kinlasso._interfaces.registry import registry
from kinlasso._search.validation import checked_problem

_PANELS, _INNER_PANELS, _ORDER = 26, 6, 5


class NotCoordinatewise(InputError):
    """A mechanism does more than map each pooled coefficient to a centre and a weight."""


def tabulate(mechanisms: Sequence[Mechanism], params: Params, threshold: float, variance: float) -> Floats:
    """Return, as rows, nodes h of the first stage's field, their quadrature weights, x1, centres and weights.

    The panels meet at ±θ1, where x1 leaves 0, and are narrowest there, where mechanisms vary most.
    """
    reach = 8 * np.sqrt(1 + variance)
    outer = threshold + np.r_[0, np.geomspace(1e-3 * np.sqrt(variance), reach, _PANELS)]
    edges = np.r_[-outer[::-1], np.linspace(-threshold, threshold, _INNER_PANELS + 1)[1:-1], outer]
    nodes, shares = np.polynomial.legendre.leggauss(_ORDER)
    half = np.diff(edges)[:, None] / 2
    h = (edges[:-1, None] + half * (1 + nodes)).ravel()
    x1 = h - h.clip(-threshold, threshold)
    return np.array([h, (half * shares).ravel(), x1, *_applied(mechanisms, params, x1, rows=2)])


def check_coordinatewise(mechanisms: Sequence[Mechanism], params: Params) -> None:
    """Refuse mechanisms whose result for one coefficient depends on the others, or on the rows."""
    x1 = np.array([0.0, 0.02, -0.3, 0.7, -1.5, 3.0])
    for mechanism in mechanisms:
        alone = _applied([mechanism], params, x1, rows=2)
        among = _applied([mechanism], params, np.r_[9.0, x1[::-1], 0.0, 0.1, 0.0], rows=5)
        if not np.allclose(alone, among[:, len(x1) : 0 : -1]):
            name = type(mechanism).__name__
            raise NotCoordinatewise(f"{name} does not act on each pooled coefficient alone")


def _applied(mechanisms: Sequence[Mechanism], params: Params, x1: Floats, rows: int) -> Floats:
    generator, p = np.random.default_rng(rows), len(x1)
    X, y = generator.normal(size=(rows, p)), np.sort(generator.normal(size=(rows, 1)), axis=0)
    data = Tasks(
        X, np.arange(rows), np.array([0, rows]), y, np.ones(rows), np.zeros((1, rows)), np.arange(p + 1)
    )
    loss, lasso = registry().resolve("loss", "gaussian"), registry().resolve("penalty", "l1")
    problem = Problem.plain(data, loss, lasso, np.arange(1), shared=False)
    for mechanism in mechanisms:
        name = type(mechanism).__name__
        try:
            changed = mechanism.apply(problem, Knowledge(x1[None]), params)
        except InputError as refusal:
            raise NotCoordinatewise(f"{name} refuses it. {str(refusal).rstrip('.')}") from refusal
        problem = checked_problem(mechanism, problem, changed)
        same = problem.penalty is lasso and problem.loss is loss and not problem.nonnegative
        if not same or problem.pull.any() or problem.loss_weight[0] != 1:
            raise NotCoordinatewise(f"{name} changes more than the centre and the weights")
    return np.array([problem.centre[0, 0], problem.weights[0]])
