"""Translation of the options of a fit into an estimator and the arguments of its `fit`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from kinlasso._cli.columns import Columns
from kinlasso._cli.files import open_labelled
from kinlasso._cli.options import Options, as_is_setting, assigned, listed, paired
from kinlasso._cli.outcome import censored_outcomes, choose_family, outcomes
from kinlasso._errors import InputError
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.outcomes import family_for
from kinlasso._input.roles import Roles
from kinlasso._input.tables.by_feature import read_coefficients, read_groups
from kinlasso._interfaces.families import as_family
from kinlasso._model.file import is_model_file
from kinlasso._model.table import OrderColumn

Finder: TypeAlias = Callable[[str], str | None]
"""A function that finds a loosely named column."""

_AS_GIVEN = (
    *("penalty", "solver", "criterion", "tuner", "unknown_task", "weight_kind", "scale_tasks"),
    *("cv", "one_se", "relax", "tol", "max_iter", "n_jobs", "random_state"),
)
"""These options are arguments of the estimators, which check them."""


@dataclass(frozen=True, eq=False)
class Request:
    """What the user asked for, with the files read."""

    family: str
    has_classes: bool
    roles: Roles
    settings: dict[str, Any]
    """The arguments of the estimator's constructor, without `strategy` and `family`."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """The arguments of `fit` or `compare`, if the rows are in memory: X, y, task and so on."""
    order: str | None = None
    """The column of the rows' times."""

    @classmethod
    def of(
        cls,
        options: Options,
        family: str,
        has_classes: bool,
        roles: Roles,
        column: Finder,
        tasks: Collection[str] = (),
    ) -> Self:
        given = _for_fit(options, tasks) | _for_columns(options, column)
        given |= _for_family(options, family, has_classes)
        return cls(family, has_classes, roles, {name: own for name, own in given.items() if own is not None})

    def estimator(self, **settings: Any) -> TransferRegressor | TransferClassifier:
        """Make the estimator for this family. `settings` add to the user's, or replace them."""
        if not self.has_classes:
            return TransferRegressor(family=self.family, **self.settings | settings)
        # Given labels, a family for proportions stands for the classifier's default.
        family = self.family if as_family(self.family).has_classes else None
        return TransferClassifier(family=family, **self.settings | settings)

    def save(self, fitted: TransferRegressor | TransferClassifier, path: Path) -> None:
        """Save the model with its columns' roles, so that other commands need not be told them."""
        fitted._take_roles(self.roles)
        if self.order:
            fitted._model = fitted._model.with_parts(OrderColumn(self.order))
        fitted.save(path)


def read_request(options: Options) -> Request:
    """Read the files that the options name, and announce the family if it follows from y."""
    matrix, table = open_labelled([options.data, *(options.more or ())], options)
    columns = Columns.of(options, table, has_features=matrix is None).with_order(table, options.order)
    roles, frame = columns.roles, columns.read(table, matrix)
    family = choose_family(options, y := outcomes(frame, roles))
    if roles.event:
        y = censored_outcomes(frame, roles, as_family(family), new_rows=False)
    tasks = set(frame[roles.task].unique() if roles.task else roles.y)
    request = Request.of(options, family, family_for(family, y).has_classes, roles, table.get, tasks)
    arguments = columns.arguments(table, frame, matrix) | {"y": y}
    if order := columns.order:
        arguments["order"] = order if order in columns.features else frame[order]
    settings = {"task_order": columns.task_order(table) or None} | request.settings
    return replace(request, settings=settings, arguments=arguments, order=order)


def _for_fit(options: Options, tasks: Collection[str]) -> dict[str, Any]:
    """Return the settings that depend on neither the columns nor the family."""
    most = options.max_features
    return {name: getattr(options, name) for name in _AS_GIVEN} | {
        "fit_intercept": not options.no_intercept,
        "standardize": not options.no_standardize,
        "max_features": int(most) if most and most.isdecimal() else most,
        "params": assigned("--set", options.params) or None,
        "task_order": listed(options.task_order, tasks.__contains__) or None,
        "target": listed(options.target, tasks.__contains__) or None,
        "sources": listed(options.sources, tasks.__contains__) or None,
    }


def _for_columns(options: Options, column: Finder) -> dict[str, Any]:
    """Return the settings that name columns, spelt as in the table."""

    def spelt(name: str) -> str:
        return column(name) or name

    def renamed(by_feature: Mapping[str, float]) -> dict[str, float]:
        return {spelt(name): value for name, value in by_feature.items()}

    def column_or_pair(name: str) -> str | tuple[str, ...]:
        return column(name) or (tuple(map(spelt, name.split(":"))) if ":" in name else name)

    lower, upper = renamed(assigned("--lower", options.lower)), renamed(assigned("--upper", options.upper))
    most = next((word for word in ("lines", "curves", "pairs") if options.terms == [word]), None)
    form = "COLUMN=TERM, or one of lines, curves and pairs"
    terms = {} if most else paired("--terms", options.terms, form, str)
    settings = {
        "as_is": as_is_setting(options, column),
        "terms": {column_or_pair(name): term for name, term in terms.items()} or most,
        "forced": list(map(spelt, listed(options.force, column))) or None,
        "bounds": {name: (lower.get(name), upper.get(name)) for name in lower | upper} or None,
        "penalty_weights": renamed(assigned("--penalty-weights", options.penalty_weights)) or None,
    }
    if path := options.feature_groups:
        settings["feature_groups"] = {
            group: list(map(spelt, own)) for group, own in read_groups(path).items()
        }
    if paths := options.pretrained:
        lenders = [p if is_model_file(p) else renamed(read_coefficients(p, options.decimal)) for p in paths]
        settings["pretrained"] = lenders if len(lenders) > 1 else lenders[0]
    return settings


def _for_family(options: Options, family: str, has_classes: bool) -> dict[str, Any]:
    """Return the settings that only one of the two estimators takes."""
    settings: dict[str, Any] = {"scale_tasks": None} if has_classes else {}
    if has_classes and options.scale_tasks:
        raise InputError("--scale-tasks needs a y that is a real number: classes cannot be rescaled.")
    if options.event_value and not options.event:
        if len(options.event_value) > 1 or not has_classes:
            raise InputError("--event-value names one of y's two classes, or else goes with --event.")
        settings["event_value"] = options.event_value[0]
    if weights := options.class_weight:
        if not has_classes:
            raise InputError(f"--class-weight is for classes, and does not go with the family {family}.")
        settings["class_weight"] = (
            "balanced" if weights == ["balanced"] else assigned("--class-weight", weights)
        )
    return settings
