"""`kinlasso report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from kinlasso._cli.messages import say, showing_progress
from kinlasso._cli.options import (
    Horizon,
    ModelFile,
    Reading,
    UnknownTask,
    WeightKind,
    check_output,
    with_options,
)
from kinlasso._errors import InputError


@with_options
def report(
    reading: Reading,
    model_file: ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.html", help="Where to write the page.")],
    data: Annotated[
        Path | None, Option("--data", metavar="DATA", help="The training table, or new rows to validate on.")
    ] = None,
    weight_kind: WeightKind = None,
    time: Horizon = None,
    unknown_task: Annotated[UnknownTask | None, Option(help="What a task never seen gets.")] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="The cores to use; -1 for all.")] = None,
) -> None:
    """Write one HTML page on a model's data, performance, effects and borrowing."""
    check_output(output, model_file, data, reading.rows)
    from kinlasso._analysis.report.evidence import can_refit, gather
    from kinlasso._analysis.report.page import page
    from kinlasso._cli.request import read_again
    from kinlasso._estimators import load
    from kinlasso._model.atomic import write_atomically

    fitted, evidence = load(model_file), None
    if data is None:
        given = vars(reading) | {"weight_kind": weight_kind, "time": time, "unknown_task": unknown_task}
        if stray := [name.replace("_", "-") for name, value in given.items() if value]:
            raise InputError(f"--{stray[0]} describes the data, and needs --data.")
    elif reading.y or fitted._roles or can_refit(fitted):  # Otherwise the table could tell nothing.
        arguments = read_again(fitted, data, reading)
        fitted.set_params(n_jobs=jobs, unknown_task=unknown_task or fitted.unknown_task)
        fitted.set_params(weight_kind=weight_kind or fitted.weight_kind)
        with showing_progress():
            evidence = gather(fitted, arguments, time)
    write_atomically(output, page(fitted, model_file.name, evidence).encode(errors="replace"))
    if evidence:
        print(evidence.comparison or evidence.evaluation)
    say(f"Wrote {output}.")
