"""`kinlasso coef`."""

import sys
from typing import Annotated

from typer import Option

from kinlasso._cli.messages import say
from kinlasso._cli.options import ModelFile


def coef(
    model_file: ModelFile,
    zeros: Annotated[
        bool, Option("--zeros/--no-zeros", help="Whether to list coefficients that are 0.")
    ] = True,
    pooled: Annotated[bool, Option("--pooled", help="List the pooled model instead of the tasks'.")] = False,
    details: Annotated[
        bool,
        Option("--details", help="Add fill values, ranges, reference levels, and what a task did not vary."),
    ] = False,
) -> None:
    """Print a model's coefficients as CSV, in the data's units."""
    from kinlasso._input.tables.output import INTERCEPT, write_columns
    from kinlasso._model.coef_table import coef_table
    from kinlasso._model.file import read

    model = read(model_file)[0]
    table = coef_table(model, pooled)
    names = [name for name in table if details or name in ("task", "class", "feature", "coefficient")]
    if model.outcome == "binary":
        say(f"The coefficients give the log odds of {table['class'][0]!r}.")
        if model.event_class:  # The second class is the usual one, and needs no column.
            names.remove("class")
    listed = zeros | (table["coefficient"] != 0) | (table["feature"] == INTERCEPT)
    if details:  # A level at 0 still differs from a reference that is not.
        listed |= abs(table["contrast"]) > 0
    write_columns({name: table[name][listed].tolist() for name in names}, sys.stdout)
