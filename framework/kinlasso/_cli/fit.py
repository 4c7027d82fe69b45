"""`kinlasso fit` and `kinlasso compare`."""

import io
from pathlib import Path
from typing import Annotated

from typer import Option

from kinlasso._cli.messages import say, showing_progress
from kinlasso._cli.options import FitOptions, Options, Output, check_output, listed, with_options
from kinlasso._cli.summarize import next_round, read_summaries
from kinlasso._errors import InputError


@with_options
def fit(
    options: FitOptions,
    output: Output,
    strategy: Annotated[str, Option(metavar="NAME", help="How the tasks borrow from each other.")] = "auto",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers read the folder's files.")
    ] = None,
) -> None:
    """Tune and fit a sparse model for each task."""
    paths = [options.data, *(options.more or ())]
    check_output(output, *options.inputs)
    summarised = options.data.suffix.lower() == ".kinsum" or (bool(options.more) and not options.y)
    streamed = options.data.is_dir() and not (options.task_from or options.more)
    if not (summarised or options.y):
        raise InputError("Missing option '--y', the column of the outcome.")
    if scheduler and not streamed:
        raise InputError("--scheduler is for a folder of files, and does not go with --task-from.")
    from kinlasso._cli.folder import fit_folder
    from kinlasso._cli.request import read_request
    from kinlasso._cli.summary import lenders, summary

    if streamed:
        with showing_progress():
            request, fitted = fit_folder(options, strategy, scheduler)
    else:
        request = read_summaries(options, paths) if summarised else read_request(options)
        estimator = request.estimator(strategy=strategy)
        with showing_progress():
            fitted = estimator.fit_summaries(paths) if summarised else estimator.fit(**request.arguments)
    request.save(fitted, output)
    print(summary(fitted._model))
    if len(options.pretrained or ()) > 1:
        print(f"\n{lenders(options.pretrained or [], fitted.pretrained_weights_)}")
    if summarised:
        print(f"\n{next_round(fitted._model, output)}")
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
        check_output(predictions, *options.inputs)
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
