"""`kinlasso tune`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from kinlasso._cli.messages import say, showing_progress
from kinlasso._cli.options import Options, Output, check_output, listed, with_options
from kinlasso._errors import InputError
from kinlasso._printing import aligned

_LOSS = "least validation loss (mean deviance; optimistic)"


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
    from kinlasso._cli.request import read_request
    from kinlasso._cli.summary import summary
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
        raise typer.Exit(130) from None
    request.save(fitted, output)
    lines = _front(fitted.study_) if pareto else _standings(fitted.study_, trials)
    print(*lines, "", summary(fitted._model), sep="\n")
    say(f"Saved {output}.")


def _front(study: Any) -> list[str]:
    """Tabulate each size of model that no smaller one matches."""
    by_size = {trial.values[1]: trial for trial in reversed(study.best_trials)}
    rows = [
        [f"{size:.0f}", f"{trial.values[0]:.5g}", _contender(trial)]
        for size, trial in sorted(by_size.items())
    ]
    return aligned([["features", _LOSS, "strategy, penalty"], *rows], "><<")


def _standings(study: Any, wanted: int) -> list[str]:
    """Count the trials, and tabulate each strategy's best loss among those that were not pruned."""
    complete = sorted((t for t in study.trials if t.state.name == "COMPLETE"), key=lambda trial: trial.value)
    best: dict[str, str] = {}
    for trial in complete:
        best.setdefault(_contender(trial), f"{trial.value:.5g}")
    count = len(study.trials)
    exhausted = "; there are no more points to try" if count < wanted else ""
    heading = f"Trials    {count}, of which {count - len(complete)} pruned{exhausted}"
    return [heading, "", *aligned([("strategy, penalty", _LOSS), *best.items()], "<<")]


def _contender(trial: Any) -> str:
    return ", ".join(trial.user_attrs["contender"])
