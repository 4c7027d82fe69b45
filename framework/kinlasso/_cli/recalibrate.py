"""`kinlasso recalibrate`."""

from kinlasso._cli.messages import say
from kinlasso._cli.options import Data, ModelFile, Output, Reading, check_output, with_options


@with_options
def recalibrate(reading: Reading, model_file: ModelFile, data: Data, output: Output) -> None:
    """Give a new task its own intercept or baseline from a few rows, and a slope if they support one."""
    check_output(output, model_file, data, reading.rows)
    from kinlasso._cli.request import read_again
    from kinlasso._cli.summary import recalibrations
    from kinlasso._estimators import load

    fitted = load(model_file)
    arguments, task_column = read_again(fitted, data, reading), fitted.task_column
    adapted = fitted.set_params(task_column=None).recalibrate(**arguments).set_params(task_column=task_column)
    if fitted._model.layout == "single" and (reading.task or reading.task_from):
        adapted._roles |= {"task": reading.task or "task", "task_from": reading.task_from}
    adapted.save(output)
    print(recalibrations(adapted._model, fitted._model))
    say(f"Saved {output}.")
