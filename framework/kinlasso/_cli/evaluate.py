"""`kinlasso evaluate`."""

import sys
from typing import Annotated

from typer import Option

from kinlasso._cli.messages import showing_progress
from kinlasso._cli.options import (
    Csv,
    Data,
    Horizon,
    ModelFile,
    Reading,
    UnknownTask,
    WeightKind,
    with_options,
)


@with_options
def evaluate(
    reading: Reading,
    model_file: ModelFile,
    data: Data,
    weight_kind: WeightKind = None,
    time: Horizon = None,
    unknown_task: Annotated[UnknownTask | None, Option(help="What a task never seen gets.")] = None,
    csv: Csv = False,
) -> None:
    """Measure a saved model's error, discrimination and calibration on new rows."""
    import kinlasso
    from kinlasso._cli.request import read_again
    from kinlasso._input.tables.output import write_columns

    fitted = kinlasso.load(model_file)
    arguments = read_again(fitted, data, reading)
    fitted.set_params(task_column=None, unknown_task=unknown_task or fitted.unknown_task)
    with showing_progress():
        evaluation = kinlasso.evaluate(fitted, **arguments, weight_kind=weight_kind, time=time)
    if csv:
        write_columns(evaluation.table, sys.stdout)
    else:
        print(evaluation)
