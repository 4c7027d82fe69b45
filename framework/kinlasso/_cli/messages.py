"""The command line's output on standard error: notes, warnings, progress and errors."""

import io
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from kinlasso._errors import InputError
from kinlasso._printing import printable
from kinlasso._search.progress import listen

LOG_SECONDS = 10
"""If standard error is not a terminal, a line of progress is printed this often."""

CLOSED_PIPE = 141
"""A shell reports this exit code for any program that a closed pipe has ended."""

_FLAGS = {
    "as_is keeps": "--as-is keeps",
    "in as_is": "in --as-is",
    "as_is names": "--as-is names",
    "event_value ": "--event-value ",
    "event_value=": "--event-value ",
    "y's column": "the column",
    "terms names": "--terms names",
    "terms needs": "--terms needs",
    "pass sample_weight=1": "give --weight none",
    "pass groups=False": "give --groups none",
    "class_weight ": "--class-weight ",
    "unknown_task='pooled'": "--unknown-task pooled",
    "feature_groups names": "--feature-groups names",
    "penalty_weights ": "--penalty-weights ",
    "bounds names": "--lower or --upper names",
    "forced names": "--force names",
    "max_features must": "--max-features must",
    "max_features is": "--max-features is",
    "scale_tasks needs": "--scale-tasks needs",
    "scale_tasks=False": "--no-scale-tasks",
    "sample_weight ": "--weight ",
    "as sample_weight": "as --weight",
    'use TransferRegressor with family="binomial"': "give --family binomial",
    'use TransferRegressor with family="cox"': "give the time as --y and the status as --event",
    'use family="multinomial"': "give --family multinomial",
    "Raise max_iter": "Raise --max-iter",
    "max_iter must": "--max-iter must",
    "n_jobs must": "--jobs must",
}


def say(message: str) -> None:
    """Print a message on one line, with the estimators' arguments replaced by their flags."""
    for argument, flag in _FLAGS.items():
        message = message.replace(argument, flag)
    print(printable(message.replace("\n", " ")), file=sys.stderr)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Print each distinct warning as one line, and a user's mistake as one line with exit code 2."""
    said: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            say(f"Warning: {message}")

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
        sys.stdout.flush()
    except InputError as error:
        _fail(str(error))
    except MemoryError:
        _fail("Out of memory. Use fewer rows or columns, or a sparse file.")
    except BrokenPipeError:  # A reader such as `head` has seen enough.
        _abandon_output()
        raise typer.Exit(CLOSED_PIPE) from None
    except OSError as error:
        _fail(f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.")


def _fail(message: str) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:
        _abandon_output()
    say(f"Error: {message}")
    raise typer.Exit(2)


def _abandon_output() -> None:
    """Discard what is left to print. Python would try once more at exit, and print a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Say once that numba has begun to compile, which it does only for code that is not in its cache."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        has_spoken = False

        def on_start(self, _: object) -> None:
            if not self.has_spoken:
                self.has_spoken = True
                say("Compiling the solver for this kind of problem. Later runs skip this step.")

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show progress as a bar on a terminal, and otherwise as an occasional line."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(description: str, done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last > LOG_SECONDS:
                last = time.monotonic()
                say(f"{description} ({done} of {total})")

        with listen(log), announcing_compilation():
            yield
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        line = bar.add_task("Starting", total=None)

        def draw(description: str, done: int, total: int) -> None:
            bar.update(line, description=description, completed=done, total=total)

        with listen(draw), announcing_compilation():
            yield
