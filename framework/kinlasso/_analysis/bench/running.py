"""Fits each method to each fold, in parallel, unless the fit is stored already."""

import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import joblib
from rich.console import Console
from rich.progress import track

from kinlasso._analysis.bench.folds import FoldFit, OuterFolds
from kinlasso._analysis.bench.foreign import Foreign
from kinlasso._analysis.bench.own import Own
from kinlasso._analysis.bench.storage import Storage
from kinlasso._errors import InputError, Recorded, recorded
from kinlasso._interfaces.registry import registry
from kinlasso._jit.dispatch import scripted_methods
from kinlasso._model.repeated_warnings import RepeatedWarnings
from kinlasso._search.progress import listen, report_progress

Method: TypeAlias = Own | Foreign


def run(
    methods: Mapping[str, Method],
    folds: OuterFolds,
    repeated: RepeatedWarnings,
    storage: Storage | None,
    n_jobs: int | None,
    progress: bool,
) -> dict[str, list[FoldFit]]:
    """Return each method's fits in the order of the folds, and pass their warnings to `repeated`."""
    keys = [(name, k) for name in methods for k in range(len(folds.splits))]
    fits = {key: fit for key in keys if storage and (fit := storage.read(*key))}
    in_parallel = joblib.effective_n_jobs(n_jobs) > 1
    session = os.getpid(), registry().added_by_calls(), scripted_methods()
    calls = [
        joblib.delayed(_fit)(
            key, methods[key[0]], folds, storage and storage.stem(*key), session, in_parallel
        )
        for key in keys
        if key not in fits
    ]
    report_progress("Comparing", len(fits), len(keys))
    done = joblib.Parallel(n_jobs, prefer="threads", batch_size=1, return_as="generator_unordered")(calls)
    for key, fit in track(done, "Comparing", len(calls), console=Console(stderr=True)) if progress else done:
        fits[key] = fit
        if storage:
            storage.write(key[0], key[1], fit)
        report_progress(f"Comparing: {key[0]}", len(fits), len(keys))
    for key in keys:
        with repeated.of(key[0]) as caught:
            caught += [
                Recorded(_category(kind)(text), (file, at)) for kind, text, file, at in fits[key].warnings
            ]
    return {name: [fits[name, k] for k in range(len(folds.splits))] for name in methods}


@contextmanager
def naming(name: str, method: object) -> Iterator[None]:
    """Say which of the user's estimators an error concerns."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) and not isinstance(method, Own):
            raise InputError(f"Cannot compare {name!r}. {error}") from error
        error.add_note(f"This happened while comparing {name!r}.")
        raise


def _fit(
    key: tuple[str, int],
    method: Method,
    folds: OuterFolds,
    stem: Path | None,
    session: Any,
    in_parallel: bool,
) -> tuple[tuple[str, int], FoldFit]:
    """Fit one method to one fold. Another process first learns the plugins of the user's `session`."""
    process, entries, methods = session
    if is_elsewhere := process != os.getpid():
        registry().adopt(entries)
        for generic, kind, function in methods:
            generic.register(kind)(function)
    started, others = time.process_time(), list[warnings.WarningMessage]()
    with naming(key[0], method), listen(None), recorded() as caught, ExitStack() as stack:
        if in_parallel:
            stack.enter_context(joblib.parallel_config("sequential"))
        # Threads cannot catch other libraries' warnings safely, but those reach the user by themselves.
        if is_elsewhere or (not in_parallel and threading.current_thread() is threading.main_thread()):
            others = stack.enter_context(warnings.catch_warnings(record=True))
        fit = method.fit(folds.inner, *folds.splits[key[1]], stem)
    found = [(type(one.message), str(one.message), *one.origin) for one in caught]
    found += [(one.category, str(one.message), one.filename, one.lineno) for one in others]
    said = dict.fromkeys((_name(kind), text, file, line) for kind, text, file, line in found)
    return key, replace(fit, seconds=time.process_time() - started, warnings=tuple(said))


def _name(category: type[Warning]) -> str:
    """Name the nearest category that can be made from a warning's text."""
    plain = next(kind for kind in category.__mro__ if "__str__" not in vars(kind))
    return f"{plain.__module__}:{plain.__name__}"


def _category(name: str) -> type[Warning]:
    module, _, attribute = name.partition(":")
    found = getattr(sys.modules.get(module), attribute, None)
    return found if isinstance(found, type) and issubclass(found, Warning) else UserWarning
