"""`kinlasso report`."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Option

from kinlasso._cli.messages import say, showing_progress
from kinlasso._cli.options import ModelFile, Reading, check_output, with_options
from kinlasso._errors import InputError


@with_options
def report(
    reading: Reading,
    model_file: ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.html", help="Where to write the page.")],
    data: Annotated[
        Path | None, Option("--data", metavar="DATA", help="The model's data, for errors on held-out rows.")
    ] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="The cores to use; -1 for all.")] = None,
) -> None:
    """Write one HTML page on whether transfer helped, and who lent what to whom."""
    check_output(output, model_file, data, reading.rows)
    from kinlasso._analysis.report.evidence import gather, missing_plugins
    from kinlasso._analysis.report.page import page
    from kinlasso._cli.request import read_again
    from kinlasso._estimators import load
    from kinlasso._model.atomic import write_atomically

    fitted, evidence = load(model_file), None
    if data is None:
        if stray := [name.replace("_", "-") for name, value in vars(reading).items() if value]:
            raise InputError(f"--{stray[0]} describes the data, and needs --data.")
    elif missing := missing_plugins(fitted):
        warnings.warn(f"The page has no held-out errors, which need the {', '.join(missing)}.", stacklevel=1)
    else:
        arguments = read_again(fitted, data, reading)
        with showing_progress():
            evidence = gather(fitted.set_params(n_jobs=jobs), arguments)
    write_atomically(output, page(fitted, model_file.name, evidence).encode(errors="replace"))
    if evidence:
        print(evidence.comparison)
    say(f"Wrote {output}.")
