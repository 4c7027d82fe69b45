"""`kinlasso report`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from kinlasso._cli.messages import say, showing_progress
from kinlasso._cli.options import Decimal, ModelFile, Options, Rows, Sheet, check_output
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
    groups: _Column = None,
    weight: _Column = None,
    offset: _Column = None,
    rows: Rows = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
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
    if data is None:
        if stray := [name for name, value in (given | {"rows": rows, "sheet": sheet}).items() if value]:
            raise InputError(f"--{stray[0]} describes the data, and needs --data.")
    elif missing := missing_plugins(fitted):
        warnings.warn(f"The page has no held-out errors, which need the {', '.join(missing)}.", stacklevel=1)
    else:
        roles: dict[str, Any] = {name: value or fitted._roles.get(name) for name, value in given.items()}
        arguments = read_again(fitted, Options(data, **roles, rows=rows, sheet=sheet, decimal=decimal))
        with showing_progress():
            evidence = gather(fitted.set_params(n_jobs=jobs), arguments)
    write_atomically(output, page(fitted, model_file.name, evidence).encode(errors="replace"))
    if evidence:
        print(evidence.comparison)
    say(f"Wrote {output}.")
