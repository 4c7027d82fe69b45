"""`kinlasso coef`."""

import csv
import sys
from typing import Annotated

from typer import Option

from kinlasso._cli.options import ModelFile


def coef(
    model_file: ModelFile,
    zeros: Annotated[
        bool, Option("--zeros/--no-zeros", help="Whether to list coefficients that are 0.")
    ] = True,
    pooled: Annotated[bool, Option("--pooled", help="List the pooled model instead of the tasks'.")] = False,
) -> None:
    """Print a model's coefficients as CSV, in the data's units."""
    from kinlasso._input.tables.output import INTERCEPT, escaped
    from kinlasso._model.file import read

    model, _ = read(model_file)
    names = list(map(escaped, model.encoder.names))
    classes = [[escaped(label)] for label in model.classes or ()] if model.outcome == "classes" else [[]]
    tasks = list(zip(model.tasks, model.intercept, model.coef, strict=True))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["task", *["class"] * (model.outcome == "classes"), "feature", "coefficient"])
    for task, intercepts, vectors in (
        [("(pooled)", model.pooled_intercept, model.pooled_coef)] if pooled else tasks
    ):
        for label, intercept, vector in zip(classes, intercepts.tolist(), vectors.tolist(), strict=True):
            start = [escaped(task), *label]
            if model.outcome != "survival" or intercept:  # A Cox model of release 0.1 may have one.
                writer.writerow([*start, INTERCEPT, intercept])
            pairs = zip(names, vector, strict=True)
            # Adding 0.0 turns -0.0 into 0.0.
            writer.writerows([*start, name, value + 0.0] for name, value in pairs if zeros or value)
