"""The estimators' constructor arguments, checked and turned into the objects that they name."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, nearest
from kinlasso._input.labels import Label, find_tasks
from kinlasso._interfaces.criterion import Criterion
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.penalty import NonNegative
from kinlasso._interfaces.problem import Solver
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._interfaces.traits import Outcome

_DEFAULTS = {"criterion": "cv", "tuner": "grid"}
_CLASSES = {"binary": "logistic", "classes": "multinomial"}
_INTERFACES = {
    "strategy": Strategy,
    "criterion": Criterion,
    "tuner": Tuner,
    "solver": Solver,
    "penalty": (tuple, NonNegative),
    "loss": tuple,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Arguments:
    """See `TransferRegressor` for their meaning. A classifier has no `family`."""

    strategy: Any
    params: Any
    penalty: Any
    solver: Any
    tuner: Any
    criterion: Any
    feature_groups: Any
    task_column: Any
    target: Any
    sources: Any
    pretrained: Any
    unknown_task: Any
    penalty_weights: Any
    relax: bool
    one_se: bool
    cv: Any
    fit_intercept: bool
    standardize: bool
    tol: float
    max_iter: int
    n_jobs: int | None
    random_state: Any
    family: Any = None
    scale_tasks: Any = False

    def __post_init__(self) -> None:
        flags = "relax", "one_se", "fit_intercept", "standardize"
        rules = [
            *((name, isinstance(getattr(self, name), bool | np.bool_), "True or False") for name in flags),
            ("unknown_task", self.unknown_task in ("error", "pooled"), "'error' or 'pooled'"),
            ("scale_tasks", self.scale_tasks in ("auto", True, False), "'auto', True or False"),
            (
                "params",
                self.params is None or isinstance(self.params, Mapping),
                "a mapping such as {'kappa': 1}",
            ),
            ("tol", isinstance(self.tol, Real) and 0 < self.tol < math.inf, "a positive number"),
            (
                "max_iter",
                isinstance(self.max_iter, Integral) and self.max_iter > 0,
                "a positive whole number",
            ),
            (
                "n_jobs",
                isinstance(self.n_jobs, Integral | None) and self.n_jobs != 0,
                "a number of cores, or -1",
            ),
        ]
        for name, valid, wanted in rules:
            if not valid:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")

    @cached_property
    def seed(self) -> int:
        return as_seed(self.random_state)

    def plugin(self, kind: str) -> Any:
        """The strategy, the criterion or the tuner."""
        choice = getattr(self, kind)
        return resolve(kind, _DEFAULTS.get(kind, "auto") if _is_auto(choice) else choice)

    def names(self, outcome: Outcome) -> dict[str, str]:
        """See `Job.names`."""
        chosen = {"loss": self.loss(outcome), "criterion": self.plugin("criterion")}
        chosen |= {"strategy": self.strategy, "penalty": self.penalty}
        return {kind: registry().name(kind, choice) for kind, choice in chosen.items()}

    def for_strategy(self, choice: Any, rivals: Sequence[Any]) -> "Arguments":
        """A copy for one of several strategies, without the `params` that are only the others' to set."""
        free = resolve("strategy", choice).hyperparameters()
        others = {name for rival in rivals for name in resolve("strategy", rival).hyperparameters()} - free
        params = {name: value for name, value in (self.params or {}).items() if name not in others}
        return replace(self, strategy=choice, params=params)

    def within(self, tasks: Sequence[Label], present: Ints) -> "Arguments":
        """A copy for rows that hold only some of the tasks, with the others named nowhere."""

        def here(given: Any, name: str) -> Any:
            return (
                None if given is None else [tasks[t] for t in find_tasks(given, tasks, name) if t in present]
            )

        params = dict(self.params or {})
        for name, value in params.items():
            if isinstance(value, Mapping):
                pairs = zip(find_tasks(value, tasks, f"params[{name!r}]"), value.values(), strict=True)
                params[name] = {tasks[t]: number for t, number in pairs if t in present}
        target, sources = here(self.target, "target"), here(self.sources, "sources")
        return replace(self, params=params, target=target or None, sources=sources)

    def loss(self, outcome: Outcome) -> Loss:
        """The regressor's family, or the classifier's loss for that many classes."""
        return resolve("loss", _CLASSES[outcome] if self.family is None else self.family)

    def setup(self, outcome: Outcome, default_penalty: str, weights: Floats | None, y_scale: float) -> Setup:
        if _is_auto(self.solver):
            entries = sorted(registry().entries("solver"), key=lambda entry: -entry.value.priority)
            solvers = {entry.name: entry.value for entry in entries}
        else:
            solvers = {registry().name("solver", self.solver): resolve("solver", self.solver)}
        penalty = resolve("penalty", default_penalty if _is_auto(self.penalty) else self.penalty)
        return Setup(
            self.loss(outcome),
            penalty,
            solvers,
            tol=float(self.tol),
            max_iter=int(self.max_iter),
            fit_intercept=bool(self.fit_intercept) and outcome != "survival",
            relax=bool(self.relax),
            penalty_weights=weights,
            y_scale=y_scale,
        ).with_penalty(penalty)

    def fixed(
        self, strategy: Strategy, setup: Setup, tasks: Sequence[Label], targets: Ints
    ) -> list[tuple[Params, Ints]]:
        """The targets, grouped by the hyperparameters that `params` fixes for them."""
        known = sorted(strategy.hyperparameters() | setup.fields.keys())
        by_task: dict[int, dict[str, float]] = {target: {} for target in targets.tolist()}
        for name, value in (self.params or {}).items():
            if isinstance(value, Real) and strategy.constants().get(name) == value:
                continue
            if name in strategy.constants():
                raise InputError(
                    f"This strategy fixes {name} at {strategy.constants()[name]:g}, so it cannot be set."
                )
            if name not in known:
                raise InputError(
                    f"This strategy and penalty have no hyperparameter {name!r}.{nearest(name, known)}"
                    f" All: {', '.join(known)}."
                )
            if isinstance(value, Mapping):
                pairs = zip(
                    find_tasks(value, tasks, f"params[{name!r}]").tolist(), value.values(), strict=True
                )
            else:
                pairs = zip(by_task, [value] * len(by_task), strict=True)
            for task, number in pairs:
                by_task.get(task, {})[name] = _number(name, number)
        alike = defaultdict(list)
        for task, params in by_task.items():
            alike[tuple(params.items())].append(task)
        if len(alike) > 1 and strategy.joint:
            raise InputError("This strategy fits all tasks together, so params cannot differ by task.")
        return [(dict(params), np.array(members)) for params, members in alike.items()]


def resolve(kind: str, choice: Any) -> Any:
    """The plugin that a name stands for, or the object itself if it is of that kind."""
    plugin = registry().resolve(kind, choice)
    if not isinstance(plugin, _INTERFACES[kind]):  # type: ignore[arg-type]
        hint = f" Did you mean {choice.__name__}()?" if isinstance(choice, type) else ""
        raise InputError(f"{choice!r} is neither a {kind} nor the name of one.{hint}")
    return plugin


def as_seed(random_state: Any) -> int:
    """A whole number for any `random_state` that scikit-learn takes."""
    try:
        generator = check_random_state(random_state)
    except ValueError as error:
        raise InputError(f"random_state is no seed: {error}") from error
    return int(random_state if isinstance(random_state, Integral) else generator.randint(2**31))


def _is_auto(choice: Any) -> bool:
    return isinstance(choice, str) and choice == "auto"


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"{name} must be a number, not {value!r}.")
    if name.startswith("lambda") and (value < 0 or (math.isinf(value) and name != "lambda_task")):
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}.")
    return float(value)
