"""`kinlasso predict`."""

import sys
from typing import Annotated

from typer import Option

from kinlasso._cli.options import (
    Data,
    Decimal,
    Encoding,
    Missing,
    ModelFile,
    Name,
    Rows,
    Sheet,
    TaskFrom,
    Transpose,
    UnknownTask,
    listed,
)


def predict(
    model_file: ModelFile,
    data: Data,
    task: Annotated[str | None, Option(metavar="COLUMN", help="The task's column, if not as at fit.")] = None,
    task_from: TaskFrom = None,
    name: Name = None,
    offset: Annotated[
        str | None, Option(metavar="COLUMN", help="The offset's column, if not as at fit.")
    ] = None,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy a column, such as an id.")] = None,
    time: Annotated[
        list[float] | None, Option(metavar="T", help="Add the chance of surviving until T.")
    ] = None,
    unknown_task: Annotated[UnknownTask | None, Option(help="What a task never seen gets.")] = None,
    strict: Annotated[
        bool, Option("--strict", help="Refuse mostly empty rows, and values far outside the training range.")
    ] = False,
    rows: Rows = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    na: Missing = None,
    encoding: Encoding = None,
    transpose: Transpose = False,
) -> None:
    """Print a prediction for each row as CSV. A table may be larger than memory."""
    from kinlasso._cli.files import Source
    from kinlasso._cli.predictions import Predictor, adding_up_filled_cells
    from kinlasso._errors import InputError
    from kinlasso._estimators import load
    from kinlasso._model.unusual import can_check_values, warn_of_unusual

    fitted = load(model_file)
    model = fitted._model
    if strict and not can_check_values(model):
        raise InputError(
            "This model is too old to know its features' values, which --strict needs. Fit it again."
        )
    source = Source(data, None, rows, sheet, decimal, na, encoding, transpose, task_from, task)
    source = source.as_at_fit(fitted._roles, name)
    matrix, table = source.open(width=len(model.encoder.columns))
    own_task = fitted.task_column if isinstance(fitted.task_column, str) else None
    predictor = Predictor(
        model,
        task=source.task_column(table) or fitted._roles.get("task") or own_task,
        offset=offset or fitted._roles.get("offset"),
        keep=listed(keep, table.get) if table else listed(keep),
        times=time or [],
        unknown_task=unknown_task or fitted.unknown_task,
        strict=strict,
        name=name,
    )
    with adding_up_filled_cells():
        for number, batch in enumerate(predictor.batches(matrix, table)):
            sys.stdout.write(batch.write_csv(include_header=number == 0))
    warn_of_unusual(list(predictor.unusual.values()))
