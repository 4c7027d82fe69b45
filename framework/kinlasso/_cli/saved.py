"""The commands that take a saved model."""

import dataclasses
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import kinlasso
from kinlasso._cli.messages import say, showing_progress
from kinlasso._cli.options import (
    Data,
    EvaluateOptions,
    Jobs,
    Output,
    PredictOptions,
    RefitOptions,
    UnknownTask,
    WeightKind,
    check_output,
    with_options,
)
from kinlasso._errors import InputError
from kinlasso._printing import BASELINE, as_csv

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV, with all digits, in place of text.")]
Horizon = Annotated[
    float | None, Option(metavar="T", help="For survival: the horizon; by default the median event time.")
]


@with_options
def predict(
    options: PredictOptions,
    model_file: ModelFile,
    data: Data,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy a column, such as an id.")] = None,
    time: Annotated[
        list[float] | None, Option(metavar="T", help="Add the chance of surviving until T.")
    ] = None,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add the ends of a prediction interval, such as 0.9.")
    ] = None,
    unknown_task: UnknownTask = None,
    strict: Annotated[
        bool, Option("--strict", help="Refuse mostly empty rows, and values far outside the training range.")
    ] = False,
) -> None:
    """Print a prediction for each row as CSV. A table may be larger than memory."""
    from kinlasso._cli.predictions import FilePredictor

    predictor = FilePredictor(
        _load(model_file, unknown_task=unknown_task), options, keep or [], time or [], strict, interval
    )
    for number, batch in enumerate(predictor.batches(data)):
        sys.stdout.write(batch.write_csv(include_header=number == 0))


def coef(
    model_file: ModelFile,
    zeros: Annotated[
        bool, Option("--zeros/--no-zeros", help="Whether to list coefficients that are 0.")
    ] = True,
    pooled: Annotated[bool, Option("--pooled", help="List the pooled model instead of the tasks'.")] = False,
    details: Annotated[
        bool,
        Option(
            "--details", help="Add ranges, reference levels, what a task did not vary, and a Cox baseline."
        ),
    ] = False,
    fills: Annotated[
        bool, Option("--fills", help="List instead the regressions that fill empty cells.")
    ] = False,
) -> None:
    """Print a model's coefficients and curves as CSV, in the data's units."""
    from kinlasso._model.coef_table import coef_table, fill_table

    model = kinlasso.load(model_file)._model
    if fills:
        print(as_csv({name: column.tolist() for name, column in fill_table(model, pooled).items()}))
        return
    table = coef_table(model, pooled, zeros)
    names = [name for name in table if details or name in ("task", "class", "feature", "coefficient")]
    if model.classes and len(model.classes) == 2 and model.coef.shape[1] == 1:
        say(f"The coefficients give the log odds of {model.classes[model.event_class]!r}.")
        if model.event_class:  # The second class is the usual one, and needs no column.
            names = [name for name in names if name != "class"]
    # A level at 0 is of interest only beside its contrast.
    listed = (zeros or details) | (table["coefficient"] != 0) | (table["reference"] == "")
    if model.link.link == "hazard" and not details:
        listed &= [not name.startswith(BASELINE) for name in table["feature"]]
        say("--details adds the baseline hazard.")
    print(as_csv({name: table[name][listed].tolist() for name in names}))


@with_options
def evaluate(
    options: RefitOptions,
    model_file: ModelFile,
    data: Data,
    weight_kind: WeightKind = None,
    time: Horizon = None,
    unknown_task: UnknownTask = None,
    csv: Csv = False,
) -> None:
    """Measure a saved model's error, discrimination and calibration on new rows."""
    from kinlasso._cli.new_rows import read_for

    fitted = _load(model_file, unknown_task=unknown_task)
    arguments = read_for(fitted, data, options)
    with showing_progress():
        evaluation = kinlasso.evaluate(fitted, **arguments, weight_kind=weight_kind, time=time)
    print(as_csv(evaluation.table) if csv else evaluation)


@with_options
def recalibrate(options: EvaluateOptions, model_file: ModelFile, data: Data, output: Output) -> None:
    """Give a new task its own intercept or baseline from a few rows, and a slope if they support one."""
    check_output(output, model_file, data, options.rows)
    from kinlasso._cli.new_rows import read_for
    from kinlasso._cli.overview import recalibrations

    fitted = kinlasso.load(model_file)
    model, settings = fitted._model, fitted.get_params(deep=False)
    adapted = fitted.recalibrate(**read_for(fitted, data, options)).set_params(**settings)
    if model.layout == "single" and (options.task or options.task_from):
        adapted._take_roles(
            replace(model.schema.roles, task=options.task or "task", task_from=options.task_from)
        )
    adapted.save(output)
    print(recalibrations(adapted._model, model))
    say(f"Saved {output}.")


@with_options
def effects(
    options: EvaluateOptions,
    model_file: ModelFile,
    data: Data,
    by_task: Annotated[bool, Option("--by-task", help="Show each task's estimates, not their mean.")] = False,
    csv: Csv = False,
    weight_kind: WeightKind = None,
    reference: Annotated[
        list[str] | None, Option(metavar="COLUMN=LEVEL", help="A text column's reference level. Repeat.")
    ] = None,
    level: Annotated[float, Option(metavar="SHARE", help="The confidence level of the intervals.")] = 0.95,
    fdr: Annotated[float, Option(metavar="SHARE", help="The false discovery rate of the findings.")] = 0.1,
    cv: Annotated[int, Option(metavar="N", help="The number of folds, each of which costs one fit.")] = 5,
    jobs: Jobs = None,
) -> None:
    """Estimate the features' effects with intervals, and test which differ between tasks."""
    from kinlasso._analysis.effects.result import ByTask
    from kinlasso._cli.new_rows import read_for

    pairs = [item.partition("=") for item in reference or ()]  # A level may hold commas and equals signs.
    if not all(all(pair) for pair in pairs):
        raise InputError("--reference takes COLUMN=LEVEL, such as smoking=never.")
    references = {column.strip(): own.strip() for column, _, own in pairs}
    fitted = kinlasso.load(model_file).set_params(n_jobs=jobs)
    arguments = read_for(fitted, data, options)
    if options.event_value and fitted._model.classes:
        fitted.set_params(event_value=options.event_value[0])
    with showing_progress():
        found = kinlasso.effects(
            fitted, **arguments, weight_kind=weight_kind, reference=references, level=level, fdr=fdr, cv=cv
        )
    table, text = (found.by_task, ByTask(found)) if by_task else (found.by_feature, found)
    print(as_csv(table) if csv else text)


@with_options
def report(
    options: RefitOptions,
    model_file: ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.html", help="Where to write the page.")],
    data: Annotated[
        Path | None, Option("--data", metavar="DATA", help="The training table, or new rows to validate on.")
    ] = None,
    weight_kind: WeightKind = None,
    time: Horizon = None,
    unknown_task: UnknownTask = None,
    jobs: Jobs = None,
) -> None:
    """Write one HTML page on a model's data, performance, effects and borrowing."""
    check_output(output, model_file, data, options.rows)
    from kinlasso._analysis.report.evidence import can_refit, gather
    from kinlasso._analysis.report.page import page
    from kinlasso._analysis.report.sets import sets_to_report
    from kinlasso._analysis.verdict import with_same_period
    from kinlasso._cli.new_rows import read_with_dates
    from kinlasso._model.atomic import write_atomically

    fitted, evidence = _load(model_file, unknown_task=unknown_task, weight_kind=weight_kind), None
    if data is None:
        given = vars(options) | {"weight_kind": weight_kind, "time": time, "unknown_task": unknown_task}
        if stray := [name.replace("_", "-") for name, value in given.items() if value]:
            raise InputError(f"--{stray[0]} describes the data, and needs --data.")
    elif options.y or fitted._model.schema.roles.y or can_refit(fitted):  # Else the table could tell nothing.
        arguments, dates = read_with_dates(fitted.set_params(n_jobs=jobs), data, options)
        with showing_progress():
            evidence = gather(fitted, arguments, time)
        if evidence and evidence.comparison:
            dated = with_same_period(evidence.comparison, dates)
            evidence = dataclasses.replace(evidence, comparison=dated)
    credible = sets_to_report(fitted, arguments if evidence and evidence.comparison else None)
    write_atomically(output, page(fitted, model_file.name, evidence, credible).encode(errors="replace"))
    if evidence:
        print(evidence.comparison or evidence.evaluation)
    say(f"Wrote {output}.")


def _load(path: Path, **settings: object) -> "kinlasso.TransferRegressor | kinlasso.TransferClassifier":
    """Load a model, with the options that were given in place of its own settings."""
    fitted = kinlasso.load(path)
    fitted.set_params(**{name: value for name, value in settings.items() if value is not None})
    return fitted
