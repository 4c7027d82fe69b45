"""The commands that fit: `fit`, `compare` and `tune`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from kinlasso._cli.messages import say, showing_progress
from kinlasso._cli.options import FitOptions, Options, Output, check_output, listed, with_options
from kinlasso._cli.summarize import next_round, read_summaries
from kinlasso._errors import InputError
from kinlasso._printing import as_csv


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
    if (summarised or streamed) and (options.order or options.cv == "forward"):
        raise InputError("Forward folds need the rows in one table, and not summaries or a folder.")
    if scheduler and not streamed:
        raise InputError("--scheduler is for a folder of files, and does not go with --task-from.")
    from kinlasso._cli.folder import fit_folder
    from kinlasso._cli.overview import lenders, overview
    from kinlasso._cli.request import read_request

    if streamed:
        with showing_progress():
            request, fitted = fit_folder(options, strategy, scheduler)
    else:
        request = read_summaries(options, paths) if summarised else read_request(options)
        estimator = request.estimator(strategy=strategy)
        with showing_progress():
            fitted = estimator.fit_summaries(paths) if summarised else estimator.fit(**request.arguments)
    request.save(fitted, output)
    print(overview(fitted._model))
    if len(options.pretrained or ()) > 1:
        print(f"\n{lenders(options.pretrained or [], fitted.pretrained_weights_)}")
    if (summarised or streamed) and not options.terms:
        say("The model is linear, since curves and pairs need the rows in memory.")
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
    repeats: Annotated[int, Option(metavar="N", min=1, help="How often to shuffle the rows into folds.")] = 1,
    scoring: Annotated[
        str | None, Option(metavar="NAME", help="A scorer of scikit-learn's, to rank the strategies by.")
    ] = None,
    storage: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keeps the finished fits, so that a run resumes.")
    ] = None,
) -> None:
    """Measure on held-out rows whether transfer helps."""
    if predictions:
        check_output(predictions, *options.inputs)
    import kinlasso
    from kinlasso._analysis.verdict import with_same_period
    from kinlasso._cli.request import read_request
    from kinlasso._input.suspects.identifiers import names_a_date
    from kinlasso._model.atomic import write_atomically

    request = read_request(options)
    chosen: dict[str, Any] = {"repeats": repeats, "scoring": scoring, "storage": storage}
    chosen |= {"strategies": listed(strategy)} if strategy else {}
    with showing_progress():
        comparison = kinlasso.compare(
            **request.arguments, **request.settings, **chosen, family=request.family
        )
    # The table's dates may have been kept out of X, where `compare` looks for them.
    aside = [name for name in (*listed(options.drop), options.groups) if name and names_a_date(name, False)]
    if aside and isinstance(options.cv, int):
        comparison = with_same_period(comparison, aside[0])
    print(comparison)
    if predictions:
        write_atomically(predictions, f"{as_csv(comparison.predictions)}\n".encode())
        say(f"Wrote {predictions}.")


@with_options
def tune(
    options: Options,
    output: Output,
    trials: Annotated[int, Option(metavar="N", min=1, help="The total wanted, earlier runs' included.")] = 60,
    storage: Annotated[
        str | None, Option(metavar="FILE_OR_URL", help="A journal file or a database, to resume or share.")
    ] = None,
    study: Annotated[str, Option(metavar="NAME", help="The study's name in the storage.")] = "kinlasso",
    strategy: Annotated[
        list[str] | None, Option(metavar="NAME", help="Repeat, or use commas. By default all that fit.")
    ] = None,
    pareto: Annotated[
        bool, Option("--pareto", help="Study the error against the number of features.")
    ] = False,
) -> None:
    """Let Optuna search strategies and hyperparameters, and fit the best."""
    check_output(output, *options.inputs)
    if storage is not None and Path(storage).resolve() == output.resolve():
        raise InputError(f"{output} is the storage, and would be overwritten. Give the model another name.")
    if options.tuner not in ("auto", "optuna"):
        raise InputError(f"tune always uses the tuner optuna. For --tuner {options.tuner}, use fit.")
    from kinlasso._cli.overview import front, overview, standings
    from kinlasso._cli.request import read_request
    from kinlasso._interfaces.registry import registry

    # One name is the estimator's own setting. Several are the tuner's to choose among.
    chosen = {"strategy": listed(strategy) or ["auto"], "penalty": listed([options.penalty])}
    settings = {kind: names[0] if len(names) == 1 else "auto" for kind, names in chosen.items()}
    strategies, penalties = (names if len(names) > 1 else None for names in chosen.values())
    tuner = dataclasses.replace(
        registry().resolve("tuner", "optuna"),
        n_trials=trials,
        strategies=strategies,
        penalties=penalties,
        study=study,
        storage=storage,
        pareto=pareto,
    )
    request = read_request(options)
    try:
        with showing_progress():
            fitted = request.estimator(tuner=tuner, **settings).fit(**request.arguments)
    except KeyboardInterrupt:
        kept = "The finished trials are kept: the same command resumes."
        say(f"Stopped. {kept if storage else 'With --storage FILE, a study can be resumed.'}")
        raise Exit(130) from None
    request.save(fitted, output)
    lines = front(fitted.study_) if pareto else standings(fitted.study_, trials)
    print(*lines, "", overview(fitted._model), sep="\n")
    say(f"Saved {output}.")
