"""Hypothesis strategies for the values that plugins are given. They shrink toward few, round numbers."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.hyperparameters import Range
from kinlasso._interfaces.link import Outcome
from kinlasso._interfaces.problem import Problem
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.traits import Bounds, traits

NUMBERS = st.integers(-40, 40).map(lambda tenths: tenths / 10)
STEPS = st.sampled_from([1.0, 0.5, 2.0, 0.1, 5.0, 0.01, 30.0])
POSITIVE = st.sampled_from([1.0, 0.5, 2.0, 0.1, 5.0])


def numbers(*shape: int, elements: st.SearchStrategy[float] = NUMBERS) -> st.SearchStrategy[Floats]:
    return arrays(np.float64, shape, elements=elements, fill=st.nothing())


def points(ranges: Mapping[str, Range]) -> st.SearchStrategy[dict[str, float]]:
    """Draw a value for each hyperparameter, from its grid or from anywhere in its interval."""
    return st.fixed_dictionaries({name: st.sampled_from(spread(span)) for name, span in ranges.items()})


def spread(span: Range) -> list[float]:
    """List a range's grid, and a dozen values that cover its interval."""
    if span.low is None or span.high is None:
        return list(map(float, span.grid))
    inside = (np.geomspace if span.log else np.linspace)(span.low, span.high, 12)
    return list(map(float, [*span.grid, span.low, span.high, *inside[1:-1]]))


def variants(value: Any) -> st.SearchStrategy[Any]:
    """Draw a penalty or a loss as it is, or with its fields set as tuners, mechanisms and estimators may."""
    kind = traits(value)
    ranges = dict(kind.hyperparameters)
    if "y_scale" in value._fields:
        ranges["y_scale"] = Range((1, 2.5))
    for name in () if hasattr(value, "__combines__") else kind.per_coefficient:
        own = getattr(value, name)  # Without bounds, only a default of 0 says that both signs will do.
        bounds = kind.bounds.get(name, Bounds(-math.inf) if np.all(own == 0) else Bounds(math.inf))
        if grid := [number for number in (0.0, 1.0, -1.0, 0.3, -0.3, 2.5, -2.5) if number in bounds]:
            ranges[name] = Range(tuple(grid))
    for name, bounds in kind.bounds.items():  # A default such as ½ can hide a mistake.
        if name not in ranges and isinstance(own := getattr(value, name), float):
            near = own, 0.7 * own, 1.2 * own, own + 0.1
            ranges[name] = Range(tuple(number for number in near if number in bounds))
    return st.just(value) | points(ranges).map(lambda fields: value._replace(**fields))


def in_domain(y: Floats, loss: Any) -> Floats:
    """Move the values of y that a loss does not take to just inside its domain."""
    if (domain := traits(loss).domain) is None:
        return y
    return y.clip(min(domain.low + 0.1 * domain.strict, domain.high), domain.high)


@st.composite
def groups(draw: st.DrawFn, n_features: int) -> Ints:
    """Generate partitions of the features into groups of adjacent columns, as `Tasks.groups` holds them."""
    return np.array([0, *(j for j in range(1, n_features) if draw(st.booleans())), n_features])


@st.composite
def tasks(
    draw: st.DrawFn,
    outcome: Outcome = "real",
    *,
    max_tasks: int = 3,
    max_rows: int = 6,
    max_features: int = 4,
    soft: bool = False,
    late_entry: bool = False,
) -> Tasks:
    """Generate small data sets, dense or sparse, with weights and offsets.

    Any task but the first may have no rows. With `soft`, labels lie strictly between 0 and 1 and counts are
    above 0, so that intercepts are finite. With `late_entry`, survival has start times as a third column.
    """
    sizes = [
        draw(st.integers(1, max_rows)),
        *draw(st.lists(st.integers(0, max_rows), max_size=max_tasks - 1)),
    ]
    n, p, outputs = sum(sizes), draw(st.integers(1, max_features)), 3 if outcome == "classes" else 1

    def whole_numbers(top: int) -> Floats:
        return draw(numbers(n, 1, elements=st.integers(0, top).map(float)))

    if outcome == "real":
        y = draw(numbers(n, 1))
    elif outcome == "count":
        y = whole_numbers(6) + 0.5 * soft
    elif outcome == "survival":
        y = np.c_[1 + whole_numbers(3), 1 - whole_numbers(1)]
        y = np.c_[y, whole_numbers(3) % y[:, :1]] if late_entry else y
    else:
        y = whole_numbers(1) if outcome == "binary" else np.eye(3)[whole_numbers(2)[:, 0].astype(int)]
        y = np.where(y, 0.9 if outcome == "binary" else 0.8, 0.1) if soft else y
    rows = np.lexsort([y[:, 0], np.repeat(np.arange(len(sizes)), sizes)])
    X = draw(numbers(n, p))
    return Tasks(
        sparse.csr_array(X) if draw(st.booleans()) else X,
        rows,
        np.cumsum([0, *sizes]),
        y[rows],
        draw(numbers(n, elements=POSITIVE)),
        draw(st.just(np.zeros((outputs, n))) | numbers(outputs, n)) / 4,
        draw(groups(p)),
    )


@st.composite
def problems(
    draw: st.DrawFn, loss: Any = "gaussian", penalty: Any = "l1", *, shared: bool | None = None
) -> Problem:
    """Generate small problems with a finite solution, changed in any way that mechanisms and users may.

    `shared` says whether the tasks share one model. By default both cases are generated.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from kinlasso.testing import problems
    >>> @settings(max_examples=5, deadline=None)
    ... @given(problems("gaussian", "group", shared=True))
    ... def test_there_is_one_model(problem):
    ...     assert len(problem.centre) == 1
    >>> test_there_is_one_model()
    """
    loss, penalty = registry().resolve("loss", loss), registry().resolve("penalty", penalty)
    has_baseline, constrained = traits(loss).has_baseline, not isinstance(penalty, tuple)
    data = draw(tasks(traits(loss).outcome, soft=True))
    data = replace(data, y=in_domain(data.y, loss))
    problem = Problem.plain(
        data,
        loss,
        penalty.penalty if constrained else penalty,
        np.arange(draw(st.integers(0, int(data.n_tasks > 1 and data.sizes[1] > 0))), data.n_tasks),
        shared=draw(st.booleans()) if shared is None else shared,
        nonnegative=constrained or draw(st.booleans()),
        fit_intercept=not (has_baseline or draw(st.booleans())),
    )
    models, _, p = shape = problem.centre.shape
    levels = st.sampled_from([1.0, 2.0, math.inf] + [0.0] * (not has_baseline))
    weights = draw(
        numbers(
            1 if traits(problem.penalty).couples_tasks else models, len(problem.blocks) - 1, elements=levels
        )
    )

    def perhaps(*shape: int) -> Floats:
        return draw(numbers(*shape)) / 4 if draw(st.booleans()) else np.zeros(shape)

    return problem.changed(
        weights=np.resize(np.repeat(weights, np.diff(problem.blocks), axis=1), (models, p)),
        centre=perhaps(*shape),
        loss_weight=draw(numbers(models, elements=POSITIVE)),
        pull=abs(perhaps(models, p)),
        anchor=perhaps(*shape),
    )
