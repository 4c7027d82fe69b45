"""The strategy `fused`, which draws neighbouring tasks together."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from kinlasso.plugin import (
    InputError,
    Ints,
    Job,
    Knowledge,
    Mechanism,
    Params,
    Pooled,
    Problem,
    Range,
    Recipe,
    Stage,
    Strategy,
    Tasks,
    warn_about_data,
)
from kinlasso_plugins.mechanisms.data_shared import data_shared_path
from kinlasso_plugins.penalties.fused import FusedLasso
from kinlasso_plugins.stages.requirements import own_penalty

Graph = tuple[tuple[Any, ...], ...]
MOST_TASKS_IN_A_GRAPH = 300
"""Tuning on a cycle of so many takes a minute or more, and the time grows about with their square."""


@dataclass(frozen=True, eq=False)
class Fused(Recipe):
    """The fused Lasso across tasks, which is registered without a graph as "fused".

    With n_t of the n rows in task t, and a sum over the pairs of neighbours s and t, it minimises

        Σ_t n_t/n·L_t(w_t) + lambda_task·(Σ_t ‖w_t‖₁ + fusion·Σ ‖w_s − w_t‖₁)

    Parameters
    ----------
    graph : iterable of pairs of labels, optional
        The neighbours. It must name every task, and one that is paired only with itself has none. By default
        each task is the neighbour of the next, which needs an order that is declared or given by numbers.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso_plugins.strategies import Fused
    >>> model = TransferRegressor(Fused([(hour, (hour + 1) % 24) for hour in range(24)]))
    """

    about: str = field(default="Draw neighbouring tasks together, by the fused Lasso.", init=False)
    stages: Sequence[Stage] = field(default=(), kw_only=True)
    mechanisms: Sequence[Mechanism] = field(default=(), init=False)
    space: Any = field(default=({},), kw_only=True)
    graph: Iterable[Any] | None = None

    def __post_init__(self) -> None:
        graph = None if self.graph is None else _as_pairs(self.graph)
        vars(self).update(graph=graph, mechanisms=[Fuse(graph)], joint=True, path=data_shared_path)
        super().__post_init__()

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        if job.setup.forced is not None and not self.stages:  # Forced features start from the pooled model.
            return replace(self, stages=[Pooled()]).prepare(job)
        if job.setup.relax:
            raise InputError("relax would undo the fusion of neighbours, so leave it out.")
        _check_tasks(job.data, self.graph)
        return super().prepare(own_penalty(job))


@dataclass(frozen=True)
class Fuse(Mechanism):
    """Penalise the differences between neighbours, and let every row count alike."""

    graph: Graph | None = None
    hyperparameters: ClassVar[Mapping[str, Range]] = {"fusion": Range((1, 4, 16, 64), 0.1, 300, log=True)}

    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        if not 0 <= (fusion := params["fusion"]) < math.inf:
            raise InputError(f"fusion must be a finite number of at least 0, not {fusion:g}.")
        sizes, neighbours = problem.data.sizes[problem.tasks], _neighbours(problem, self.graph)
        shares = np.where(sizes > 0, sizes / (sizes.sum() or 1), 1.0)
        penalty = FusedLasso(neighbours, float(fusion), is_chain=self.graph is None)
        return problem.changed(data=problem.data.cached(_without_groups), loss_weight=shares, penalty=penalty)


def _without_groups(data: Tasks) -> Tasks:
    """Make each feature a block, since the penalty treats each alone."""
    return replace(data, groups=np.arange(data.n_features + 1))


def _as_pairs(graph: Any) -> Graph:
    edges = list(graph) if np.iterable(graph) else [graph]
    if wrong := [one for one in edges if isinstance(one, str) or np.shape(one) != (2,)]:
        raise InputError(f"graph must list pairs of labels, such as ('Bern', 'Basel'), but has {wrong[0]!r}.")
    return tuple(map(tuple, edges))


def _find(labels: Sequence[Any], named: Iterable[Any]) -> list[int | None]:
    """Find labels by value or else by spelling, so that a date finds its text."""
    number = {key: t for spelt in (map(str, labels), labels) for t, key in enumerate(spelt)}
    return [number.get(one, number.get(str(one).removesuffix(" 00:00:00"))) for one in named]


def _check_tasks(data: Tasks, graph: Iterable[Any] | None) -> None:
    if graph is None:
        if data.n_tasks > 1 and not data.ordered:
            raise InputError(
                f"The strategy 'fused' needs the tasks' neighbours, but labels such as {data.labels[0]!r} and"
                f" {data.labels[1]!r} do not tell their order. Give task_order (--task-order), or"
                " Fused(graph=...)."
            )
        return
    if data.n_tasks > MOST_TASKS_IN_A_GRAPH:
        raise InputError(
            f"A graph may have {MOST_TASKS_IN_A_GRAPH} tasks, but there are {data.n_tasks}. Merge some, or"
            " fuse them along task_order."
        )
    found = _find(data.labels, named := [label for edge in graph for label in edge])
    if lacking := sorted(set(range(data.n_tasks)).difference(found)):
        raise InputError(
            f"The graph lacks the task {data.labels[lacking[0]]!r}. Pair it with a neighbour, or with itself."
        )
    if absent := list(dict.fromkeys(one for one, t in zip(named, found, strict=True) if t is None)):
        warn_about_data(f"Left out the graph's edges to {absent}, of which this fit has no rows.")


def _neighbours(problem: Problem, graph: Graph | None) -> Ints:
    """Return a column of neighbours for each of the problem's tasks, as `FusedLasso` takes them."""
    edges: Iterable[tuple[Any, Any]] = pairwise(range(len(problem.tasks)))
    if graph is not None:
        labels = [problem.data.labels[t] for t in problem.tasks]
        edges = zip(*(_find(labels, ends) for ends in zip(*graph, strict=True)), strict=True)
    near = [set[int]() for _ in problem.tasks]
    for s, t in edges:
        if s != t and None not in (s, t):
            near[s].add(t)
            near[t].add(s)
    most = max(1, *map(len, near))
    return np.array([sorted(own) + [t] * (most - len(own)) for t, own in enumerate(near)], np.intp).T.copy()
