"""`kinlasso fit` and `kinlasso compare`."""

import io
from pathlib import Path
from typing import Annotated

from typer import Option

from kinlasso._cli.messages import say, showing_progress
from kinlasso._cli.options import Options, Output, check_output, listed, with_options


@with_options
def fit(
    options: Options,
    output: Output,
    strategy: Annotated[str, Option(metavar="NAME", help="How the tasks borrow from each other.")] = "auto",
) -> None:
    """Tune and fit a sparse model for each task."""
    check_output(output, options.data, options.rows, options.feature_groups)
    from kinlasso._cli.request import read_request
    from kinlasso._cli.summary import summary

    request = read_request(options)
    with showing_progress():
        fitted = request.estimator(strategy=strategy).fit(**request.arguments)
    request.save(fitted, output)
    print(summary(fitted._model))
    say(f"Saved {output}.")


@with_options
def compare(
    options: Options,
    strategy: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Repeat, or use commas. By default separate, pooled and auto."),
    ] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Where to write the out-of-fold predictions.")
    ] = None,
) -> None:
    """Measure on held-out rows whether transfer helps."""
    if predictions:
        check_output(predictions, options.data, options.rows, options.feature_groups, options.pretrained)
    import kinlasso
    from kinlasso._cli.request import read_request
    from kinlasso._input.tables.output import write_columns
    from kinlasso._model.atomic import write_atomically

    request = read_request(options)
    chosen = {"strategies": listed(strategy)} if strategy else {}
    with showing_progress():
        comparison = kinlasso.compare(
            **request.arguments, **request.settings, **chosen, family=request.family
        )
    print(comparison)
    if predictions:
        write_columns(comparison.predictions, text := io.StringIO())
        write_atomically(predictions, text.getvalue().encode())
        say(f"Wrote {predictions}.")
