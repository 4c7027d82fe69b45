"""The options that several commands share, each defined once."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from typer import Argument, BadParameter, Option

from kinlasso._errors import InputError, quiet

_T = TypeVar("_T")


def _column(flag: str, about: str) -> Any:
    return Option(flag, metavar="COLUMN", help=about)


def _plugin(flag: str, about: str) -> Any:
    return Option(flag, metavar="NAME", help=about)


def _flag(flag: str, about: str) -> Any:
    return Option(flag, help=about)


def _folds(text: str) -> int | str:
    if text != "tasks" and not (str(text).strip().isdecimal() and int(text) >= 2):
        raise BadParameter(f"{text} is neither a number of folds, at least 2, nor the word tasks.")
    return text if text == "tasks" else int(text)


Data = Annotated[
    Path,
    Argument(metavar="DATA", help="A table (CSV, Parquet, xlsx, dta, sav, …) or a sparse matrix (npz, svm)."),
]
Output = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")]
WeightKind = Annotated[
    Literal["sampling", "counts"] | None,
    Option(help="Whether a weight is a sampling weight, the default, or a count of identical rows."),
]
UnknownTask = Annotated[Literal["error", "pooled"] | None, Option(help="What a task never seen gets.")]
Jobs = Annotated[int | None, Option("--jobs", metavar="N", help="The cores to use; -1 for all.")]


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How the data's files are read, and where each row's task comes from."""

    task: Annotated[str | None, _column("--task", "Names each row's task.")] = None
    task_from: Annotated[
        Literal["sheet", "file"] | None,
        Option(help="Make a task of each sheet of the workbook, or of each file of the folder."),
    ] = None
    rows: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="For a sparse or transposed DATA: a table of each row's y, task and so on."
        ),
    ] = None
    sheet: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The sheet, if not the first with data. With --task-from, repeat."),
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, Option(help="The decimal mark, if the numbers leave it open.")
    ] = None
    na: Annotated[
        list[str] | None,
        Option("--na", metavar="CODE", help="A code for a missing value, such as -9999. Repeat."),
    ] = None
    encoding: Annotated[
        str | None,
        Option(metavar="NAME", help="The encoding of the file's text, such as cp1250, if it is misread."),
    ] = None
    transpose: Annotated[bool, _flag("--transpose", "DATA has features in rows and samples in columns.")] = (
        False
    )


@dataclass(frozen=True, kw_only=True)
class TableOptions(FileOptions):
    """The training data, and its columns' roles."""

    data: Data
    y: Annotated[list[str], _column("--y", "The outcome. Repeated, each column is a task.")]
    more: Annotated[
        list[Path] | None,
        Argument(metavar="[MORE]...", help="Further files, with --task-from file.", show_default=False),
    ] = None
    event: Annotated[
        str | None, _column("--event", "For survival: 1 for an event at time y, 0 if censored.")
    ] = None
    event_value: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="The event: a value of --event (repeat), or a class of y."),
    ] = None
    start: Annotated[str | None, _column("--start", "For survival: when each row came to be at risk.")] = None
    groups: Annotated[str | None, _column("--groups", "Names rows that no fold may split.")] = None
    weight: Annotated[str | None, _column("--weight", "Each row's weight.")] = None
    weight_kind: WeightKind = None
    offset: Annotated[str | None, _column("--offset", "Added to the linear predictor.")] = None
    drop: Annotated[list[str] | None, _column("--drop", "Not a feature. Repeat, or use commas.")] = None
    text: Annotated[list[str] | None, _column("--text", "Categories, though they look like numbers.")] = None
    as_is: Annotated[
        list[str] | None, _column("--as-is", "Exempt from the rules about suspect data. Repeat, or give all.")
    ] = None
    family: Annotated[
        str | None,
        _plugin("--family", "Such as gaussian, poisson, logistic, binomial or cox; by default from y."),
    ] = None

    @property
    def inputs(self) -> list[Path | None]:
        """The files that are read, which no output may replace."""
        return [self.data, *(self.more or ()), self.rows]


@dataclass(frozen=True, kw_only=True)
class Options(TableOptions):
    """The options that `fit`, `compare` and `tune` share: those of the table, and the settings."""

    penalty: Annotated[str, _plugin("--penalty", "`kinlasso plugins list` shows the names.")] = "auto"
    solver: Annotated[str, _plugin("--solver", "auto takes the best that fits.")] = "auto"
    criterion: Annotated[str, _plugin("--criterion", "Scores candidates; auto is cross-validation.")] = "auto"
    tuner: Annotated[str, _plugin("--tuner", "Proposes candidates.")] = "auto"
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Fix a hyperparameter: kappa=0.5, delta=inf."),
    ] = None
    terms: Annotated[
        list[str] | None, Option(metavar="COLUMN=TERM", help="Fix a column's term, such as age=curve.")
    ] = None
    feature_groups: Annotated[Path | None, Option(metavar="FILE", help="A table of feature and group.")] = (
        None
    )
    max_features: Annotated[
        str | None, Option(metavar="N|all", help="The most columns that the tasks may use between them.")
    ] = None
    force: Annotated[list[str] | None, _column("--force", "Kept in every task. Repeat, or use commas.")] = (
        None
    )
    lower: Annotated[
        list[str] | None, Option(metavar="FEATURE=VALUE", help="The least value of a coefficient, at most 0.")
    ] = None
    upper: Annotated[
        list[str] | None, Option(metavar="FEATURE=VALUE", help="Its greatest value, at least 0.")
    ] = None
    penalty_weights: Annotated[
        list[str] | None,
        Option(metavar="FEATURE=VALUE", help="Times the penalty: 0 lifts it, inf keeps a feature out."),
    ] = None
    class_weight: Annotated[
        list[str] | None,
        Option(metavar="balanced|CLASS=VALUE", help="Multiplies the weight of a class's rows."),
    ] = None
    target: Annotated[list[str] | None, Option(metavar="TASK", help="The tasks that need a model.")] = None
    sources: Annotated[list[str] | None, Option(metavar="TASK", help="The tasks that may lend rows.")] = None
    pretrained: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A model, or a table of feature and coefficient, to adapt. Repeat."),
    ] = None
    unknown_task: UnknownTask = "error"
    cv: Annotated[
        object,
        Option(
            metavar="FOLDS", parser=_folds, help="The number of folds. In compare, tasks holds out each task."
        ),
    ] = 5
    one_se: Annotated[bool, _flag("--one-se", "Take the sparsest fit within a standard error.")] = False
    relax: Annotated[bool, _flag("--relax", "Fit again, unshrunk, on the chosen features.")] = False
    scale_tasks: Annotated[
        bool | None,
        _flag("--scale-tasks/--no-scale-tasks", "Scale each task's y; by default, with several --y."),
    ] = None
    no_intercept: Annotated[bool, _flag("--no-intercept", "Fit no intercepts.")] = False
    no_standardize: Annotated[bool, _flag("--no-standardize", "Penalise features in their own units.")] = (
        False
    )
    tol: Annotated[float | None, Option(metavar="GAP", help="The relative duality gap at which to stop.")] = (
        None
    )
    max_iter: Annotated[int | None, Option(metavar="N", help="The most iterations of a solver.")] = None
    n_jobs: Jobs = None
    random_state: Annotated[
        int, Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Fixes the folds.")
    ] = 0

    @property
    def inputs(self) -> list[Path | None]:
        return [*super().inputs, self.feature_groups, *(self.pretrained or ())]


@dataclass(frozen=True, kw_only=True)
class FitOptions(Options):
    """`fit` also takes folders, and summaries, which know their outcome."""

    data: Annotated[
        Path,
        Argument(
            metavar="DATA", help="A table, a sparse matrix, a folder of Parquet or CSV files, or a summary."
        ),
    ]
    more: Annotated[
        list[Path] | None,
        Argument(metavar="[MORE]...", help="The other sites' summaries or tables.", show_default=False),
    ] = None
    y: Annotated[
        list[str] | None, _column("--y", "The outcome of a table. Repeated, each column is a task.")
    ] = None  # type: ignore[assignment]


_AS_AT_FIT = "As for fit, if the model does not know it or this table has another."
_OR_NONE = " For a table without any, give none."


@dataclass(frozen=True, kw_only=True)
class PredictOptions(FileOptions):
    """How rows are read for a saved model. The model's own roles are the defaults."""

    task: Annotated[str | None, _column("--task", _AS_AT_FIT)] = None
    name: Annotated[
        str | None, Option(metavar="TASK", help="The task of all rows, in place of a column.")
    ] = None
    offset: Annotated[str | None, _column("--offset", _AS_AT_FIT)] = None


@dataclass(frozen=True, kw_only=True)
class Reading(PredictOptions):
    """How rows are read for a saved model, together with their outcomes."""

    y: Annotated[list[str] | None, _column("--y", _AS_AT_FIT)] = None
    event: Annotated[str | None, _column("--event", _AS_AT_FIT)] = None
    event_value: Annotated[list[str] | None, Option(metavar="LABEL", help=_AS_AT_FIT)] = None
    start: Annotated[str | None, _column("--start", _AS_AT_FIT)] = None
    groups: Annotated[str | None, _column("--groups", _AS_AT_FIT + _OR_NONE)] = None
    weight: Annotated[str | None, _column("--weight", _AS_AT_FIT + _OR_NONE)] = None


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of the first parameter's dataclass in its place. That parameter receives them."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(first.annotation).parameters
    # The help starts with what most calls need, and ends with how files are read.
    leading = [shared[name] for name in ("data", "y", "task") if name in shared]
    rest = [one for one in shared.values() if one not in leading]
    rest.sort(key=lambda one: hasattr(FileOptions, one.name))
    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (*leading, *own, *rest)]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(first.annotation(**{name: values.pop(name) for name in shared}), **values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def listed(values: list[str] | None, is_whole: Callable[[str], object] = lambda _: False) -> list[str]:
    """Split an option that is repeated or has commas. A value that passes `is_whole` is not split."""
    return [
        item.strip() for value in values or [] for item in ([value] if is_whole(value) else value.split(","))
    ]


def as_is_setting(options: TableOptions, column: Callable[[str], str | None] = lambda _: None) -> Any:
    """Return the estimators' `as_is`. `column` finds a loosely named column."""
    names = [column(name) or name for name in listed(options.as_is, column)]
    if names == ["all"] and not column("all"):
        return True
    # Columns with a role may reach a saved model under other names.
    outcome = {column(name) or name for name in options.y or ()} if len(options.y or ()) == 1 else set()
    others = {options.task: "task", options.weight: "sample_weight", options.offset: "offset"}
    roles = dict.fromkeys(outcome, "y") | {
        column(name) or name: role for name, role in others.items() if name
    }
    return [roles.get(name, name) for name in names] or None


def paired(flag: str, values: list[str] | None, form: str, parse: Callable[[str], _T]) -> dict[str, _T]:
    """Parse an option of the `form` NAME=VALUE. The name may itself hold an equals sign."""
    pairs = {}
    for item in listed(values, lambda value: value.count("=") == 1):
        name, _, value = map(str.strip, item.rpartition("="))
        try:
            if not (name and value):
                raise ValueError
            pairs[name] = parse(value)
        except ValueError:
            raise InputError(f"{flag} takes {form}, not {item!r}.") from None
    return pairs


def assigned(flag: str, values: list[str] | None) -> dict[str, float]:
    return paired(flag, values, "NAME=NUMBER", float)


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse, before any long work, an output that cannot be written or that would replace an input."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file name.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied.")
    for other in (other for other in inputs if other and other.exists() and path.exists()):
        # The files of a folder may be links, so each is compared.
        files = _parts(other) if other.is_dir() else [other]
        if any(map(path.samefile, files)):
            raise InputError(f"{path} is an input, and would be overwritten. Give another name.")


def _parts(folder: Path) -> list[Path]:
    from kinlasso._input.tables import SUFFIXES
    from kinlasso._input.tables.folder import list_parts

    with quiet():
        return list_parts(folder, SUFFIXES | {".part"})
