"""`kinlasso report`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from kinlasso._cli.messages import say, showing_progress
from kinlasso._cli.options import Decimal, Missing, ModelFile, Options, Rows, Sheet, Transpose, check_output
from kinlasso._errors import InputError

_Column = Annotated[str | None, Option(metavar="COLUMN", help="As for fit, if the model does not know it.")]


def report(
    model_file: ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.html", help="Where to write the page.")],
    data: Annotated[
        Path | None, Option("--data", metavar="DATA", help="The model's data, for errors on held-out rows.")
    ] = None,
    y: Annotated[
        list[str] | None, Option("--y", metavar="COLUMN", help="As for fit, if the model does not know it.")
    ] = None,
    task: _Column = None,
    event: _Column = None,
    event_value: Annotated[
        list[str] | None, Option(metavar="LABEL", help="As for fit, if the model does not know it.")
    ] = None,
    start: _Column = None,
    groups: _Column = None,
    weight: _Column = None,
    offset: _Column = None,
    rows: Rows = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    na: Missing = None,
    transpose: Transpose = False,
    jobs: Annotated[int | None, Option(metavar="N", help="The cores to use; -1 for all.")] = None,
) -> None:
    """Write one HTML page on whether transfer helped, and who lent what to whom."""
    check_output(output, model_file, data, rows)
    from kinlasso._analysis.report.evidence import gather, missing_plugins
    from kinlasso._analysis.report.page import page
    from kinlasso._cli.request import read_again
    from kinlasso._estimators import load
    from kinlasso._model.atomic import write_atomically

    fitted, evidence = load(model_file), None
    given = {"y": y, "task": task, "event": event, "groups": groups, "weight": weight, "offset": offset}
    given |= {"start": start, "event_value": event_value, "na": na}
    if data is None:
        of_file = {"rows": rows, "sheet": sheet, "transpose": transpose}
        if stray := [name.replace("_", "-") for name, value in (given | of_file).items() if value]:
            raise InputError(f"--{stray[0]} describes the data, and needs --data.")
    elif missing := missing_plugins(fitted):
        warnings.warn(f"The page has no held-out errors, which need the {', '.join(missing)}.", stacklevel=1)
    else:
        roles: dict[str, Any] = {name: value or fitted._roles.get(name) for name, value in given.items()}
        roles["na"] = [*fitted._roles.get("na", ()), *(na or ())]
        options = Options(data, **roles, rows=rows, sheet=sheet, decimal=decimal, transpose=transpose)
        arguments = read_again(fitted, options)
        with showing_progress():
            evidence = gather(fitted.set_params(n_jobs=jobs), arguments)
    write_atomically(output, page(fitted, model_file.name, evidence).encode(errors="replace"))
    if evidence:
        print(evidence.comparison)
    say(f"Wrote {output}.")
