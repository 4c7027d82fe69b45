"""The estimators' constructor arguments, checked and turned into the objects that they name."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, cached_property
from numbers import Integral, Real
from typing import Annotated, Any, Literal, cast, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    NegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)
from sklearn.utils import check_random_state

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError, nearest
from kinlasso._input.labels import Label, find_tasks
from kinlasso._interfaces.criterion import Criterion
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.parameters import with_values
from kinlasso._interfaces.penalty import NonNegative
from kinlasso._interfaces.problem import Solver
from kinlasso._interfaces.registry import registered, registry
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._interfaces.traits import traits

_DEFAULTS = {"criterion": "cv", "tuner": "grid"}
_INTERFACES: dict[str, type] = {"strategy": Strategy, "criterion": Criterion, "tuner": Tuner}
_ATTRIBUTES = {"penalty": "_fields", "loss": "_fields", "solver": "solve"}
"""The kinds of plugin that need no base class are recognised by one attribute."""


def _names_features(value: Any) -> bool:
    """Tell whether a value lists features. A mask does not: it would be read as the positions 0 and 1."""
    several = isinstance(value, Collection) and np.iterable(value) and not isinstance(value, Mapping)
    keys = value if several else [value]
    return value is None or not any(
        isinstance(key, bool | np.bool_ | Mapping | Iterator | None) for key in keys
    )


def _lists_labels(value: Any) -> bool:
    is_sequence = isinstance(value, Collection) and not isinstance(value, str | Mapping | Set)
    return value is None or (is_sequence and np.iterable(value))


def _passing(test: Callable[[Any], bool]) -> AfterValidator:
    def check(value: Any) -> Any:
        if not test(value):
            raise ValueError
        return value

    return AfterValidator(check)


_FromNumpy = BeforeValidator(lambda value: value.item() if isinstance(value, np.generic) else value)
_Flag = Annotated[bool, _FromNumpy, "True or False"]
_IsFeatures = _passing(_names_features)
_IsFlagOrFeatures = _passing(lambda value: isinstance(value, bool | np.bool_) or _names_features(value))


@dataclass(frozen=True, eq=False, kw_only=True)
class Arguments:
    """The checked arguments of an estimator, which `TransferRegressor` describes.

    The text that ends an annotation says what is wanted, for the error. An argument of type `Any` names a
    plugin, a task or a feature, and is checked where that is looked up.
    """

    strategy: Any
    penalty: Any
    solver: Any
    tuner: Any
    criterion: Any
    feature_groups: Any
    task_column: Any
    target: Any
    sources: Any
    pretrained: Any
    penalty_weights: Any
    bounds: Any
    cv: Any
    random_state: Any
    family: Any = None
    class_weight: Any = None
    terms: Any = None
    params: Annotated[InstanceOf[Mapping[str, Any]] | None, "a mapping such as {'kappa': 1}"]
    unknown_task: Annotated[Literal["error", "pooled"], "'error' or 'pooled'"]
    scale_tasks: Annotated[Literal["auto"] | bool, _FromNumpy, "'auto', True or False"] = False
    max_features: Annotated[
        PositiveInt | Literal["all"] | None, _FromNumpy, "a positive whole number or 'all'"
    ]
    task_order: Annotated[Any, _passing(_lists_labels), "a list of the tasks' labels"] = None
    forced: Annotated[Any, _IsFeatures, "the names or the positions of features"]
    as_is: Annotated[Any, _IsFlagOrFeatures, "True, or the names of columns"]
    weight_kind: Annotated[Literal["sampling", "counts"] | None, "'sampling' or 'counts'"]
    event_value: Annotated[Any, _passing(lambda value: np.ndim(value) == 0), "one label"]
    relax: _Flag
    one_se: _Flag
    fit_intercept: _Flag
    standardize: _Flag
    tol: Annotated[float, Field(gt=0, allow_inf_nan=False), _FromNumpy, "a positive number"]
    max_iter: Annotated[PositiveInt, _FromNumpy, "a positive whole number"]
    n_jobs: Annotated[PositiveInt | NegativeInt | None, _FromNumpy, "a number of cores, or -1"]

    def __post_init__(self) -> None:
        vars(self).update(check_arguments(**vars(self)))

    @cached_property
    def seed(self) -> int:
        return as_seed(self.random_state)

    def plugin(self, kind: str) -> Any:
        """Return the strategy, the criterion or the tuner."""
        choice = getattr(self, kind)
        return resolve(kind, _DEFAULTS.get(kind, "auto") if _is_auto(choice) else choice)

    @property
    def chosen_penalty(self) -> Any:
        """The penalty, which by default is the strategy's own."""
        return resolve("penalty", self.plugin("strategy").penalty if _is_auto(self.penalty) else self.penalty)

    def names(self, family: Family) -> dict[str, str]:
        """Return the registered names of the loss, the criterion, the strategy and the penalty."""
        chosen = {"loss": family.loss, "criterion": self.plugin("criterion")}
        chosen |= {"strategy": self.strategy, "penalty": self.penalty}
        return {kind: registry().name(kind, choice) for kind, choice in chosen.items()}

    def for_strategy(self, choice: Any, rivals: Sequence[Any]) -> "Arguments":
        """Return a copy for one of several strategies, without the `params` that only the others have."""
        free = resolve("strategy", choice).hyperparameters()
        others = {name for rival in rivals for name in resolve("strategy", rival).hyperparameters()} - free
        params = {name: value for name, value in (self.params or {}).items() if name not in others}
        return replace(self, strategy=choice, params=params)

    def within(self, tasks: Sequence[Label], present: Ints) -> "Arguments":
        """Return a copy that names only the tasks in `present`, for a fold that lacks the others."""

        def here(given: Any, name: str) -> list[Label]:
            return [tasks[t] for t in find_tasks(given, tasks, name) if t in present]

        params = dict(self.params or {})
        for name, value in params.items():
            if isinstance(value, Mapping):
                params[name] = {tasks[t]: own for t, own in _by_task(name, value, tasks) if t in present}
        target = None if self.target is None else here(self.target, "target")
        sources = None if self.sources is None else here(self.sources, "sources")
        return replace(self, params=params, target=target or None, sources=sources)

    def setup(self, family: Family, weights: Floats | None, y_scale: float, forced: Bools | None) -> Setup:
        """Return what is solved and how."""
        penalty, loss, given = self.chosen_penalty, family.loss, (self.params or {}).items()
        # What is never tuned, such as Tweedie's power, also defines the held-out loss.
        fixed = {k: v for k, v in given if isinstance(v, Real) and k not in traits(loss).hyperparameters}
        return Setup(
            with_values(loss, cast(Params, fixed)),
            penalty,
            resolve_solvers(self.solver),
            tol=self.tol,
            max_iter=self.max_iter,
            fit_intercept=self.fit_intercept and not family.has_baseline,
            relax=self.relax,
            penalty_weights=weights,
            y_scale=_number("y_scale", (self.params or {}).get("y_scale", y_scale)),
            forced=forced,
        ).with_penalty(penalty)

    def fixed(
        self, strategy: Strategy, setup: Setup, tasks: Sequence[Label], targets: Ints
    ) -> list[tuple[Params, Ints]]:
        """Group the targets by the hyperparameters that `params` fixes for them."""
        known, constants = sorted(strategy.hyperparameters() | setup.fields.keys()), strategy.constants()
        by_task: dict[int, dict[str, float]] = {target: {} for target in targets.tolist()}
        for name, value in (self.params or {}).items():
            if name == "y_scale" or (isinstance(value, Real) and constants.get(name) == value):
                continue
            if name in constants:
                raise InputError(f"This strategy fixes {name} at {constants[name]:g}, so it cannot be set.")
            if name not in known:
                raise InputError(
                    f"This strategy and penalty have no hyperparameter {name!r}.{nearest(name, known)}"
                    f" All: {', '.join(known)}."
                )
            for_all = [(task, value) for task in by_task]
            for task, number in _by_task(name, value, tasks) if isinstance(value, Mapping) else for_all:
                if task not in by_task:
                    raise InputError(
                        f"params[{name!r}] names {tasks[task]!r}, which is no target, so has no model."
                    )
                by_task[task][name] = _number(name, number)
        alike = defaultdict(list)
        for task, params in by_task.items():
            alike[tuple(params.items())].append(task)
        if len(alike) > 1 and strategy.joint:
            raise InputError("This strategy fits all tasks together, so params cannot differ by task.")
        return [(dict(params), np.array(members)) for params, members in alike.items()]


def check_arguments(**values: Any) -> dict[str, Any]:
    """Return arguments as `Arguments` holds them, or raise an `InputError` for the first that is wrong."""
    checked = {}
    for name, value in values.items():
        try:
            checked[name] = _validator(name).validate_python(value, strict=True)
        except ValidationError:
            wanted = get_args(Arguments.__annotations__[name])[-1]
            raise InputError(f"{name} must be {wanted}, not {value!r}.") from None
    return checked


@cache
def _validator(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(Arguments.__annotations__[name])


def resolve(kind: str, choice: Any) -> Any:
    """Return the plugin that a name stands for, or the object itself if it is a plugin of that kind."""
    plugin = registry().resolve(kind, choice)
    if kind == "penalty" and isinstance(plugin, NonNegative):
        return NonNegative(resolve(kind, plugin.penalty))
    valid = (
        hasattr(plugin, _ATTRIBUTES[kind]) if kind in _ATTRIBUTES else isinstance(plugin, _INTERFACES[kind])
    )
    if not valid or isinstance(plugin, type):
        hint = f" Did you mean {choice.__name__}()?" if isinstance(choice, type) else ""
        raise InputError(f"{choice!r} is neither a {kind} nor the name of one.{hint}")
    return plugin


def resolve_solvers(choice: Any) -> dict[str, Solver]:
    """Return the solvers to try, by name: the one chosen, or for "auto" all, by falling priority."""
    if not _is_auto(choice):
        return {registry().name("solver", choice): resolve("solver", choice)}
    return dict(sorted(registered("solver").items(), key=lambda pair: -pair[1].priority))


def as_seed(random_state: Any) -> int:
    """Return an integer seed for any `random_state` that scikit-learn takes."""
    try:
        generator = check_random_state(random_state)
    except ValueError as error:
        raise InputError(f"random_state is no seed: {error}") from error
    return int(random_state if isinstance(random_state, Integral) else generator.randint(2**31))


def _by_task(name: str, values: Mapping[Any, Any], tasks: Sequence[Label]) -> list[tuple[int, Any]]:
    """Pair a hyperparameter's values with the indices of the tasks that they are for."""
    return list(zip(find_tasks(values, tasks, f"params[{name!r}]").tolist(), values.values(), strict=True))


def _is_auto(choice: Any) -> bool:
    return isinstance(choice, str) and choice == "auto"


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"{name} must be a number, not {value!r}.")
    if name.startswith("lambda") and (value < 0 or (math.isinf(value) and name != "lambda_task")):
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}.")
    if name == "y_scale" and not 0 < float(value) < math.inf:
        raise InputError(f"y_scale must be a finite number above 0, not {value!r}.")
    return float(value)
