"""The rules for mechanisms."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.parameters import check_parameters
from kinlasso._interfaces.problem import Problem
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.setup import splits_a_group
from kinlasso.testing._cases import NUMBERS, numbers, points, problems, spread
from kinlasso.testing._declaration import check_ranges
from kinlasso.testing._rules import agree, require, unchanged, verify

_ARRAYS = "weights", "centre", "loss_weight", "pull", "anchor"


def check_mechanism(mechanism: Mechanism, *, examples: int = 50) -> None:
    """Check that a mechanism returns valid problems, with classes and groups too, and mutates nothing."""
    require(isinstance(mechanism, Mechanism), f"{mechanism!r} is not an instance of a Mechanism.")
    check_ranges(mechanism.hyperparameters)
    for name in mechanism.neutral:
        require(name in mechanism.hyperparameters, f"{name} is in neutral, but not in hyperparameters.")
    kinds = st.tuples(st.sampled_from(["gaussian", "multinomial"]), st.sampled_from(["l1", "group"]))
    problem = st.shared(kinds.flatmap(lambda kind: problems(*kind, shared=False)))
    cases = {"mechanism": mechanism, "problem": problem, "known": problem.flatmap(_knowledge)}
    rules: dict[Any, bool] = {
        _mutates_nothing: True,
        _gives_a_problem: True,
        _is_neutral: bool(mechanism.neutral),
        _keeps_the_users_choices: True,
        _is_even_handed: not mechanism.signed,
        _treats_classes_alike: True,
        _counts_weights_as_rows: True,
        _reads_only_its_rows: True,
    }
    verify(*filter(rules.get, rules), examples=examples, params=points(mechanism.hyperparameters), **cases)
    verify(_inputs_matter, _keeps_tasks_apart, _pulls_add_up, examples=1, mechanism=mechanism)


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
    require(not (names := _differences(first, second)), f"a second call gives other {names}.")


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
    require(not splits_a_group(changed), f"its weights differ within a group: {changed.weights.tolist()}.")
    check_parameters(changed.penalty, changed.centre.shape, problem.data.n_tasks, 1)


def _is_neutral(mechanism: Mechanism, problem: Problem, known: Knowledge, params: Params) -> None:
    """At its neutral values, a mechanism keeps all that earlier mechanisms have done."""
    changed = mechanism.apply(problem, known, {**params, **mechanism.neutral})
    for name in _ARRAYS:
        matters = problem.pull[:, None] > 0 if name == "anchor" else True
        old, new = (np.where(matters, getattr(one, name), 0) for one in (problem, changed))
        require(agree(old, new), f"at {dict(mechanism.neutral)} {name} becomes {new.tolist()}.")


def _keeps_the_users_choices(
    mechanism: Mechanism, problem: Problem, known: Knowledge, params: Params
) -> None:
    """A weight of 0 or infinity, the constraint w ≥ 0 and the choice of intercepts are the user's."""
    changed = mechanism.apply(problem, known, params)
    chosen = np.isin(problem.weights, (0, np.inf))
    require(
        np.array_equal(changed.weights[chosen], problem.weights[chosen]),
        f"the weights become {changed.weights.tolist()}.",
    )
    require(changed.nonnegative >= problem.nonnegative, "it drops the constraint.")
    require(changed.fit_intercept == problem.fit_intercept, "it changes fit_intercept.")


def _is_even_handed(mechanism: Mechanism, problem: Problem, known: Knowledge, params: Params) -> None:
    """Negating all features negates the centre and keeps the weights. Or else, set `signed = True`."""
    assert known.pooled is not None
    assert known.coef is not None
    mirrored = problem.changed(
        data=replace(problem.data, X=-problem.data.X), centre=-problem.centre, anchor=-problem.anchor
    )
    other = mechanism.apply(mirrored, known.changed(pooled=-known.pooled, coef=-known.coef), params)
    changed = mechanism.apply(problem, known, params)
    names = _differences(
        changed, other.changed(centre=-other.centre, anchor=-other.anchor, penalty=changed.penalty)
    )
    require(not names, f"with the signs reversed it gives other {names}.")


def _treats_classes_alike(mechanism: Mechanism, problem: Problem, known: Knowledge, params: Params) -> None:
    """Reversing the order of the classes reverses it in the centre, and keeps the weights."""

    def reversed_(one: Problem) -> Problem:
        return one.changed(centre=one.centre[:, ::-1].copy(), anchor=one.anchor[:, ::-1].copy())

    lent = {name: getattr(known, name)[..., ::-1, :].copy() for name in ("pooled", "coef")}
    data = replace(problem.data, y=problem.data.y[:, ::-1].copy(), offset=problem.data.offset[::-1].copy())
    other = mechanism.apply(reversed_(problem).changed(data=data), known.changed(**lent), params)
    changed = mechanism.apply(problem, known, params)
    names = _differences(changed, reversed_(other).changed(penalty=changed.penalty))
    require(not names, f"with the classes reversed it gives other {names}.")


def _counts_weights_as_rows(mechanism: Mechanism, problem: Problem, known: Knowledge, params: Params) -> None:
    """A row is the same as two copies of half its weight. A task's size is data.sizes."""
    copies = _twice(problem.data)
    halves = replace(copies, weight=copies.weight / 2)
    results = (mechanism.apply(problem.changed(data=rows), known, params) for rows in (problem.data, halves))
    require(not (names := _differences(*results)), f"with the copies it gives other {names}.")


def _reads_only_its_rows(mechanism: Mechanism, problem: Problem, known: Knowledge, params: Params) -> None:
    """A mechanism reads only the rows in data.rows. The rest of X, and data.whole, hold validation rows."""
    data, results = _twice(problem.data), []
    X = data.X.toarray() if sparse.issparse(data.X) else data.X
    held_out = np.arange(len(data.y)) % 2 == 1
    for noise in np.random.default_rng(0).random((2, len(X), X.shape[1] + 1)):
        y = np.where(held_out[:, None], np.roll(data.y, 1, axis=1) * noise[data.rows, -1:], data.y)
        whole = replace(data, X=np.r_[X, X + 3 * noise[:, :-1]], rows=data.rows + len(X) * held_out, y=y)
        results.append(mechanism.apply(problem.changed(data=whole.subset(~held_out)), known, params))
    require(not (names := _differences(*results)), f"with other validation rows it gives other {names}.")


def _twice(data: Tasks) -> Tasks:
    """Follow each observation with a copy of it."""
    rows, y, weight = data.rows.repeat(2), data.y.repeat(2, axis=0), data.weight.repeat(2)
    return Tasks(data.X, rows, 2 * data.bounds, y, weight, data.offset.repeat(2, axis=1), data.groups)


def _typical_cases(mechanism: Mechanism) -> Iterator[tuple[Problem, Knowledge, Params]]:
    """Yield three tasks of unequal size, with coefficients of every scale and random hyperparameters."""
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(30, 12)), np.sort(generator.normal(size=(30, 1)), axis=0)
    data = Tasks(X, np.arange(30), np.array([0, 5, 14, 30]), y, np.ones(30), np.zeros((1, 30)), np.arange(13))
    plugins = registry().resolve("loss", "gaussian"), registry().resolve("penalty", "l1")
    problem = Problem.plain(data, *plugins, np.arange(3), shared=False).changed(pull=np.ones((3, 12)))
    for scale in np.geomspace(0.01, 30, 40):
        pooled, *coef = scale * generator.normal(size=(4, 1, 12)) * (generator.random((4, 1, 12)) < 0.6)
        known = Knowledge(pooled, np.array(coef), generator.random((12, 3, 3)) * (1 - np.eye(3)))
        spans = mechanism.hyperparameters.items()
        yield problem, known, {name: float(generator.choice(spread(span))) for name, span in spans}


def _inputs_matter(mechanism: Mechanism) -> None:
    """A mechanism uses all its hyperparameters, and builds on the given weights, centre, pull and anchor."""
    grids = {name: spread(span) for name, span in mechanism.hyperparameters.items()}
    unused = {name for name, grid in grids.items() if len({*grid}) > 1}
    generator, balance = np.random.default_rng(1), dict.fromkeys(("weights", "centre", "pull", "anchor"), 0)
    for problem, known, params in _typical_cases(mechanism):
        changed = mechanism.apply(problem, known, params)
        for name in sorted(unused):
            other = mechanism.apply(problem, known, {**params, name: float(generator.choice(grids[name]))})
            unused -= {name} if _differences(changed, other) else set()
        for name in balance if _differences(problem, changed) else ():
            other = mechanism.apply(
                problem.changed(**{name: getattr(problem, name) + np.arange(12)}), known, params
            )
            balance[name] += 1 if _differences(changed, other) else -1
    unused |= {name for name, count in balance.items() if count < 0}
    require(not unused, f"its result seldom or never depends on {', '.join(sorted(unused))}.")


def _keeps_tasks_apart(mechanism: Mechanism) -> None:
    """Given a pooled model, a task's problem is the same alone as among others. Index by problem.tasks."""
    for problem, known, params in _typical_cases(mechanism):
        alone = Problem.plain(problem.data, problem.loss, problem.penalty, problem.tasks[-1:], shared=False)
        alone = alone.changed(pull=problem.pull[-1:])
        try:
            among, alone = (mechanism.apply(one, Knowledge(known.pooled), params) for one in (problem, alone))
        except Exception:  # It needs the other tasks' coefficients, which were not given.
            return
        for name in _ARRAYS:
            require(
                agree(getattr(among, name)[-1], getattr(alone, name)[0]),
                f"alone, the last task gets another {name}.",
            )


def _pulls_add_up(mechanism: Mechanism) -> None:
    """Two pulls make one: their strengths add, and their anchors are averaged by those strengths."""
    for problem, known, params in _typical_cases(mechanism):
        added = []
        for before in problem, problem.changed(pull=3 * problem.pull, anchor=problem.anchor + 1):
            after = mechanism.apply(before, known, params)
            force = after.pull[:, None] * after.anchor - before.pull[:, None] * before.anchor
            added.append((after.pull - before.pull, force))
        (pull, force), (other_pull, other_force) = added
        if pull.any() and agree(pull, other_pull):
            require(
                agree(force, other_force, 1e-6), "what it adds to pull·anchor depends on the earlier pull."
            )


def _differences(first: Problem, second: Problem) -> str:
    """Name the parts in which two problems differ by more than rounding."""

    def same(a: Any, b: Any) -> bool:
        if isinstance(a, tuple):
            return type(a) is type(b) and all(map(same, a, b))
        return np.shape(a) == np.shape(b) and bool(np.allclose(a, b, 1e-7, 1e-9, equal_nan=True))

    return ", ".join(
        name for name in (*_ARRAYS, "penalty") if not same(getattr(first, name), getattr(second, name))
    )
