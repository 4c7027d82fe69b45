"""The mechanism interface: how what was learnt elsewhere changes a task's problem."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Protocol, Self

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._interfaces.hyperparameters import Params, Range
from kinlasso._interfaces.problem import Problem
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.transform import Transform
from kinlasso._interfaces.trial import Trial


@dataclass(frozen=True, eq=False)
class Knowledge:
    """What stages have learnt from some training rows, on standardised features.

    A stage describes all tasks of the data. A mechanism receives the part for its problem's tasks.

    Parameters
    ----------
    pooled : array of shape (outputs, features) or (tasks, outputs, features), optional
        The coefficients u that tasks borrow from. If they differ by task, mechanisms are applied to the
        tasks of each distinct u in turn, so that a mechanism always sees the first shape.
    coef : array of shape (tasks, outputs, features), optional
        The coefficients W of the tasks themselves.
    links : array of shape (groups, tasks, tasks), optional
        B, where `links[g, s, t]` is how much task s gives to task t in feature group g.
    clusters : array of shape (tasks,), optional
        A label for each task. A later `Pooled` stage fits one model for each label.
    transform : Transform, optional
        Other features, on which a later `Pooled` stage and the tasks' problems are solved.
    extras : mapping from str to anything, optional
        What else a stage passes on to later stages and to mechanisms, which receive it whole.
    """

    pooled: Floats | None = None
    coef: Floats | None = None
    links: Floats | None = None
    _: KW_ONLY
    clusters: Ints | None = None
    transform: Transform | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)

    def changed(self, **values: Any) -> Self:
        """Return a copy with other values in some fields."""
        return replace(self, **values)

    def pooled_for(self, user: str) -> Floats:
        """Return `pooled`, or raise an `InputError` that names the mechanism which needs it."""
        if self.pooled is None:
            raise InputError(f"{user} needs a stage that learns pooled coefficients, such as Pooled.")
        return self.pooled


class Learner(Protocol):
    """A `Stage` that has been tuned, as a job holds it."""

    @property
    def trial(self) -> Trial | None: ...

    def learn(self, data: Tasks, known: Knowledge, setup: Setup) -> Knowledge: ...


class Mechanism(ABC):
    """A map from a penalised problem to another, through which tasks borrow.

    Mechanisms compose, so each one adds to what the problem already has.

    Attributes
    ----------
    hyperparameters : mapping from str to Range
        Where to search for each of its hyperparameters.
    neutral : mapping from str to float
        The values of the hyperparameters at which it changes nothing, if there are any.
    signed : bool
        Whether it means to treat positive and negative coefficients differently. Otherwise the conformance
        suite takes that for a mistake.

    Examples
    --------
    >>> from kinlasso.plugin import Mechanism, Range
    >>> class Shrink(Mechanism):
    ...     hyperparameters = {"share": Range((0, 0.5, 1))}
    ...     neutral = {"share": 0}
    ...
    ...     def apply(self, problem, known, params):
    ...         return problem.changed(centre=problem.centre + params["share"] * known.pooled)
    """

    hyperparameters: ClassVar[Mapping[str, Range]] = {}
    neutral: ClassVar[Params] = {}
    signed: ClassVar[bool] = False

    @abstractmethod
    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        """Return `problem.changed(...)`, leaving the arguments as they are.

        `problem` is as earlier mechanisms have left it, `known` is what the stages have learnt from the same
        training rows, and `params` has the values of all hyperparameters.
        """
