"""The rules for mechanisms."""

import numpy as np
from hypothesis import strategies as st

from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.problem import Problem
from kinlasso.testing._declaration import check_ranges
from kinlasso.testing._rules import agree, require, unchanged, verify
from kinlasso.testing._strategies import NUMBERS, numbers, points, problems

_ARRAYS = "weights", "centre", "loss_weight", "pull", "anchor"


def check_mechanism(mechanism: Mechanism, *, examples: int = 50) -> None:
    """Check that a mechanism returns valid problems, with classes and groups too, and mutates nothing.

    Parameters
    ----------
    mechanism : Mechanism
        An instance of the mechanism.
    examples : int
        The number of cases to try for each rule.

    Raises
    ------
    ConformanceError
        If a rule is broken. The message states the rule and the smallest failing case found.

    Examples
    --------
    >>> from kinlasso.testing import check_mechanism
    >>> from kinlasso_plugins.mechanisms import Offset
    >>> check_mechanism(Offset(), examples=5)
    """
    require(isinstance(mechanism, Mechanism), f"{mechanism!r} is not an instance of a Mechanism.")
    check_ranges(mechanism.hyperparameters)
    for name in mechanism.neutral:
        require(name in mechanism.hyperparameters, f"{name} is in neutral, but not in hyperparameters.")
    kinds = st.tuples(st.sampled_from(["gaussian", "multinomial"]), st.sampled_from(["l1", "group"]))
    problem = st.shared(kinds.flatmap(lambda kind: problems(*kind, shared=False)))
    cases = {"mechanism": st.just(mechanism), "problem": problem, "known": problem.flatmap(_knowledge)}
    for rule in (_mutates_nothing, _gives_a_problem, *[_is_neutral] * bool(mechanism.neutral)):
        verify(rule, examples, params=points(mechanism.hyperparameters), **cases)


@st.composite
def _knowledge(draw: st.DrawFn, problem: Problem) -> Knowledge:
    tasks, outputs, features = problem.centre.shape
    often_zero = st.just(0.0) | NUMBERS
    return Knowledge(
        pooled=draw(numbers(outputs, features, elements=often_zero)),
        coef=draw(numbers(tasks, outputs, features, elements=often_zero)),
        links=draw(numbers(len(problem.data.groups) - 1, tasks, tasks, elements=often_zero))
        * (1 - np.eye(tasks)),
    )


def _mutates_nothing(mechanism: Mechanism, problem: Problem, known: Knowledge, params: Params) -> None:
    """A mechanism leaves its arguments as they are, and gives the same result each time."""
    with unchanged(problem=problem, known=known, params=params):
        first = mechanism.apply(problem, known, params)
    require(isinstance(first, Problem), f"it returns {first!r}, which is no Problem.")
    second = mechanism.apply(problem, known, params)
    for name in _ARRAYS:
        same = np.array_equal(getattr(first, name), getattr(second, name), equal_nan=True)
        require(same, f"a second call gives other {name}.")


def _gives_a_problem(mechanism: Mechanism, problem: Problem, known: Knowledge, params: Params) -> None:
    """The result is a valid problem for the same tasks."""
    changed = mechanism.apply(problem, known, params)
    require(np.array_equal(changed.tasks, problem.tasks) and not changed.shared, "it has other tasks.")
    for name in _ARRAYS:
        array, shape = getattr(changed, name), getattr(problem, name).shape
        require(np.shape(array) == shape, f"{name} has the shape {np.shape(array)}, not {shape}.")
        valid = ~np.isnan(array) if name == "weights" else np.isfinite(array)
        valid &= array > 0 if name == "loss_weight" else array >= 0 if name in ("weights", "pull") else True
        require(valid.all(), f"it has {name} = {array.tolist()}.")
    by_block = changed.weights[:, changed.blocks[:-1]].repeat(np.diff(changed.blocks), axis=1)
    require(
        np.array_equal(changed.weights, by_block),
        f"its weights differ within a group: {changed.weights.tolist()}.",
    )


def _is_neutral(mechanism: Mechanism, problem: Problem, known: Knowledge, params: Params) -> None:
    """At its neutral values, a mechanism keeps all that earlier mechanisms have done."""
    changed = mechanism.apply(problem, known, {**params, **mechanism.neutral})
    for name in _ARRAYS:
        matters = problem.pull[:, None] > 0 if name == "anchor" else True
        old, new = (np.where(matters, getattr(one, name), 0) for one in (problem, changed))
        require(agree(old, new), f"at {dict(mechanism.neutral)} {name} becomes {new.tolist()}.")
