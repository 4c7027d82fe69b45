"""The options that several commands share, each defined once."""

# ruff: noqa: RUF009  (`_option` returns a field)

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from typer import Argument, BadParameter, Option

from kinlasso._errors import InputError, quiet

_T = TypeVar("_T")


def _option(metavar: str | None, about: str, default: Any = None, **more: Any) -> Any:
    """Declare a field as an option. Its flag is its name, unless `more` has a `flag`."""
    return field(default=default, metadata={"metavar": metavar, "help": about, **more})


def _switch(about: str) -> Any:
    return _option(None, about, False)


def _folds(text: str) -> int | str:
    if text in ("tasks", "forward"):
        return text
    if not (str(text).strip().isdecimal() and int(text) >= 2):
        raise BadParameter(f"{text} is neither a number of folds, at least 2, nor the word tasks or forward.")
    return int(text)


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

    task: str | None = _option("COLUMN", "Names each row's task.")
    task_from: Literal["sheet", "file"] | None = _option(None, "Make a task of each sheet, or of each file.")
    rows: Path | None = _option("FILE", "For a sparse or transposed DATA: a table of each row's y and task.")
    sheet: list[str] | None = _option("NAME", "If not the first sheet with data. With --task-from, repeat.")
    decimal: Literal[".", ","] | None = _option(None, "The decimal mark, if the numbers leave it open.")
    na: list[str] | None = _option("CODE", "A code for a missing value, such as -9999. Repeat.")
    encoding: str | None = _option("NAME", "The text's encoding, such as cp1250, if it is misread.")
    transpose: bool = _switch("DATA has features in rows and samples in columns.")

    @property
    def how(self) -> dict[str, Any]:
        """The arguments of `open_table`."""
        sheet = self.sheet[0] if self.sheet else None
        return {"sheet": sheet, "decimal": self.decimal, "na": self.na or (), "encoding": self.encoding}


@dataclass(frozen=True, kw_only=True)
class TableOptions(FileOptions):
    """The training data, and its columns' roles."""

    data: Data
    more: Annotated[list[Path] | None, Argument(metavar="[MORE]...", help="Further tables or summaries.")] = (
        None
    )
    y: list[str] = _option("COLUMN", "The outcome. Repeated, each column is a task.", MISSING)
    event: str | None = _option("COLUMN", "For survival: 1 for an event at time y, 0 if censored.")
    event_value: list[str] | None = _option("LABEL", "The event: a class of y, or values of --event.")
    start: str | None = _option("COLUMN", "For survival: when each row came to be at risk.")
    groups: str | None = _option("COLUMN", "Names rows that no fold may split.")
    weight: str | None = _option("COLUMN", "Each row's weight.")
    weight_kind: WeightKind = None
    offset: str | None = _option("COLUMN", "Added to the linear predictor.")
    drop: list[str] | None = _option("COLUMN", "Not a feature. Repeat, or use commas.")
    text: list[str] | None = _option("COLUMN", "Categories, though they look like numbers.")
    as_is: list[str] | None = _option("COLUMN", "Exempt from the rules on suspect data. Repeat, or give all.")
    family: str | None = _option("NAME", "Such as gaussian, poisson, logistic or cox; by default from y.")

    @property
    def inputs(self) -> list[Path | None]:
        """The files that are read, which no output may replace."""
        return [self.data, *(self.more or ()), self.rows]


@dataclass(frozen=True, kw_only=True)
class Options(TableOptions):
    """The options that `fit`, `compare` and `tune` share: those of the table, and the settings."""

    penalty: str = _option("NAME", "`kinlasso plugins list` shows the names.", "auto")
    solver: str = _option("NAME", "auto takes the best that fits.", "auto")
    criterion: str = _option("NAME", "Scores candidates; auto is cross-validation.", "auto")
    tuner: str = _option("NAME", "Proposes candidates.", "auto")
    params: list[str] | None = _option(
        "NAME=VALUE", "Fix a hyperparameter: kappa=0.5, delta=inf.", flag="--set"
    )
    terms: list[str] | None = _option(
        "COLUMN=TERM", "Such as age=curve; or the most to try: lines, curves, pairs."
    )
    feature_groups: Path | None = _option("FILE", "A table of feature and group.")
    max_features: str | None = _option("N|all", "The most columns that the tasks may use between them.")
    force: list[str] | None = _option("COLUMN", "Kept in every task. Repeat, or use commas.")
    lower: list[str] | None = _option("FEATURE=VALUE", "The least value of a coefficient, at most 0.")
    upper: list[str] | None = _option("FEATURE=VALUE", "Its greatest value, at least 0.")
    penalty_weights: list[str] | None = _option(
        "FEATURE=VALUE", "Multiplies a feature's penalty: 0 lifts it, and inf keeps the feature out."
    )
    class_weight: list[str] | None = _option("balanced|CLASS=VALUE", "Multiplies a class's weights.")
    task_order: list[str] | None = _option("TASK", "All tasks, in their order. Repeat, or use commas.")
    target: list[str] | None = _option("TASK", "The tasks that need a model.")
    sources: list[str] | None = _option("TASK", "The tasks that may lend rows.")
    pretrained: list[Path] | None = _option("FILE", "A model, or a table of coefficients, to adapt. Repeat.")
    unknown_task: UnknownTask = "error"
    cv: object = _option(
        "FOLDS",
        "The number of folds. forward tests on later rows. In compare, tasks holds out each task.",
        5,
        parser=_folds,
    )
    order: str | None = _option("COLUMN", "For --cv forward: each row's time. A number stays a feature.")
    one_se: bool = _switch("Take the sparsest fit within a standard error.")
    relax: bool = _switch("Fit again, unshrunk, on the chosen features.")
    scale_tasks: bool | None = _option(
        None, "Scale each task's y; by default, with several --y.", flag="--scale-tasks/--no-scale-tasks"
    )
    no_intercept: bool = _switch("Fit no intercepts.")
    no_standardize: bool = _switch("Penalise features in their own units.")
    tol: float | None = _option("GAP", "The relative duality gap at which to stop.")
    max_iter: int | None = _option("N", "The most iterations of a solver.")
    n_jobs: Jobs = None
    random_state: int = _option("N", "Fixes the folds.", 0, flag="--seed", min=0, max=2**32 - 1)

    @property
    def inputs(self) -> list[Path | None]:
        return [*super().inputs, self.feature_groups, *(self.pretrained or ())]


@dataclass(frozen=True, kw_only=True)
class FitOptions(Options):
    """`fit` also takes folders, and summaries, which know their outcome."""

    data: Annotated[Path, Argument(metavar="DATA", help="A table, a sparse matrix, a folder or a summary.")]
    y: list[str] = _option("COLUMN", "The outcome of a table. Repeated, each column is a task.")


_AS_AT_FIT = "As for fit, if the model does not know it or this table has another."
_OR_NONE = " For a table without any, give none."


@dataclass(frozen=True, kw_only=True)
class PredictOptions(FileOptions):
    """How rows are read for a saved model. The model's own roles are the defaults."""

    task: str | None = _option("COLUMN", _AS_AT_FIT)
    name: str | None = _option("TASK", "The task of all rows, in place of a column.")
    offset: str | None = _option("COLUMN", _AS_AT_FIT)


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(PredictOptions):
    """How rows are read for a saved model, together with their outcomes."""

    y: list[str] | None = _option("COLUMN", _AS_AT_FIT)
    event: str | None = _option("COLUMN", _AS_AT_FIT)
    event_value: list[str] | None = _option("LABEL", _AS_AT_FIT)
    start: str | None = _option("COLUMN", _AS_AT_FIT)
    groups: str | None = _option("COLUMN", _AS_AT_FIT + _OR_NONE)
    weight: str | None = _option("COLUMN", _AS_AT_FIT + _OR_NONE)


@dataclass(frozen=True, kw_only=True)
class RefitOptions(EvaluateOptions):
    """How rows are read for a saved model that is cross-validated if they are its own."""

    order: str | None = _option("COLUMN", _AS_AT_FIT)


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of the first parameter's dataclass in its place. That parameter receives them."""
    first, *own = inspect.signature(command).parameters.values()
    shared = dict(inspect.signature(first.annotation).parameters)
    for one in fields(first.annotation):
        if details := dict(one.metadata):
            option = Option(details.pop("flag", f"--{one.name.replace('_', '-')}"), **details)
            shared[one.name] = shared[one.name].replace(annotation=Annotated[one.type, option])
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
    y = options.y[0] if len(options.y or ()) == 1 else None
    given = {y: "y", options.task: "task", options.weight: "sample_weight", options.offset: "offset"}
    roles = {column(name) or name: role for name, role in given.items() if name}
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
