"""`kinlasso effects`."""

import sys
from typing import Annotated

from typer import Option

from kinlasso._cli.messages import showing_progress
from kinlasso._cli.options import Csv, Data, ModelFile, Reading, WeightKind, with_options
from kinlasso._errors import InputError


@with_options
def effects(
    reading: Reading,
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
    jobs: Annotated[int | None, Option(metavar="N", help="The cores to use; -1 for all.")] = None,
) -> None:
    """Estimate the features' effects with intervals, and test which differ between tasks."""
    from kinlasso._analysis.effects import analysis
    from kinlasso._analysis.effects.result import ByTask
    from kinlasso._cli.request import read_again
    from kinlasso._estimators import load
    from kinlasso._input.tables.output import write_columns

    pairs = [item.partition("=") for item in reference or ()]
    if not all(all(pair) for pair in pairs):
        raise InputError("--reference takes COLUMN=LEVEL, such as smoking=never.")
    references = {column.strip(): own.strip() for column, _, own in pairs}
    fitted = load(model_file)
    arguments = read_again(fitted, data, reading)
    fitted.set_params(n_jobs=jobs, task_column=None)  # The table's task has been taken out of X.
    if reading.event_value and fitted._model.outcome == "binary":
        fitted.set_params(event_value=reading.event_value[0])
    with showing_progress():
        found = analysis.effects(
            fitted, **arguments, weight_kind=weight_kind, reference=references, level=level, fdr=fdr, cv=cv
        )
    if csv:
        write_columns(found.by_task if by_task else found.by_feature, sys.stdout)
    else:
        print(ByTask(found) if by_task else found)
