"""The command `credible-sets`."""

import io
from pathlib import Path
from typing import Annotated

from typer import Option

import kinlasso
from kinlasso._cli.messages import say, showing_progress
from kinlasso._cli.options import Options, TableOptions, check_output, with_options
from kinlasso._cli.saved import Csv
from kinlasso._errors import InputError
from kinlasso._printing import as_csv


@with_options
def credible_sets(
    options: TableOptions,
    force: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Adjusted for, and in no set. Repeat, or use commas.")
    ] = None,
    csv: Csv = False,
    by_feature: Annotated[
        bool, Option("--by-feature", help="Print CSV of each column's probability of inclusion.")
    ] = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the sets as PDF, PNG or SVG.")] = None,
    max_effects: Annotated[int, Option(metavar="N", min=1, help="The most effects to seek.")] = 50,
) -> None:
    """Find small sets of columns that each hold a real effect, and whether the tasks share it."""
    if plot:
        check_output(plot, *options.inputs)
        if plot.suffix.lower() not in (".pdf", ".png", ".svg"):
            raise InputError(f"--plot needs a name that ends in .pdf, .png or .svg, not {plot.name!r}.")
    from kinlasso._cli.request import read_request

    request = read_request(Options(**vars(options), force=force))
    settings = {
        name: request.settings.get(name) for name in ("forced", "weight_kind", "event_value", "as_is")
    }
    with showing_progress():
        found = kinlasso.credible_sets(
            **request.arguments, **settings, family=request.family, max_effects=max_effects
        )
    print(as_csv(found.by_feature) if by_feature else as_csv(found.sets) if csv else found)
    if plot and not len(found.sets["set"]):
        say(f"There is no set to draw, so {plot} was not written.")
    elif plot:
        from kinlasso._analysis.report.sets import sets
        from kinlasso._model.atomic import write_atomically

        sets(found).savefig(drawn := io.BytesIO(), format=plot.suffix[1:].lower(), dpi=150)
        write_atomically(plot, drawn.getvalue())
        say(f"Wrote {plot}.")
