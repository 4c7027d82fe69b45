"""The summaries of one fit, checked against each other."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from kinlasso._errors import InputError, first_few, warn_about_data
from kinlasso._input.cells import folded
from kinlasso._input.labels import Label, places
from kinlasso._summaries import file
from kinlasso._summaries.summary import Summary

_MUST_AGREE: dict[str, Callable[[Summary], object]] = {
    "has the family {}": lambda one: one.family,
    "has the classes {}": lambda one: one._classes and ", ".join(map(str, one._classes)),
    "is of round {}": lambda one: one.round,
    "was made at the model {}": lambda one: one._start,
    "has {} offset": lambda one: "an" if one._reduction.has_offset else "no",
}
_SHOULD_AGREE: dict[str, Callable[[Summary], str]] = {
    "what marks an event": lambda one: " or ".join(sorted(map(folded, one._roles.get("event_value") or "1"))),
    "their rows' weights": lambda one: "some" if _is_weighted(one) else "none",
}


def collect(given: Iterable[Any]) -> dict[str, Summary]:
    """Read summaries that belong together, and return them by the names that a message gives them."""
    if isinstance(given, str | os.PathLike | Summary) or not isinstance(given, Iterable):
        raise InputError("summaries must be a list of summaries, or of their files.")
    found: dict[str, Summary] = {}
    for k, one in enumerate(given):
        if not isinstance(one, str | os.PathLike | Summary):
            raise InputError(f"summaries[{k}] is a {type(one).__name__}, not a summary or its file.")
        name = f"summaries[{k}]" if isinstance(one, Summary) else str(one)
        summary = one if isinstance(one, Summary) else Summary(**file.read(one))
        for other in found.items():
            _check_pair(name, summary, *other)
        found[name] = summary
    if not found:
        raise InputError("summaries is empty.")
    return found


def warn_of_differences(summaries: dict[str, Summary]) -> None:
    """Name the sites that differ in a way that may well be meant."""
    for what, fact in _SHOULD_AGREE.items():
        examples = {fact(one): name for name, one in summaries.items()}
        if len(examples) > 1:
            listed = first_few(f"{value} in {name}" for value, name in examples.items())
            warn_about_data(f"The sites differ in {what}: {listed}. Check that this is meant.")


def _is_weighted(one: Summary) -> bool:
    return not np.array_equal(one._reduction.plain.mass, one._reduction.plain.rows)


def _check_pair(name: str, one: Summary, other_name: str, other: Summary) -> None:
    outcomes = [", ".join(summary._outcome_names) for summary in (one, other)]
    if all(outcomes) and folded(outcomes[0]) != folded(outcomes[1]):
        raise InputError(f"{name} is of the outcome {outcomes[0]!r}, but {other_name} of {outcomes[1]!r}.")
    for claim, fact in _MUST_AGREE.items():
        if fact(one) != fact(other):
            raise InputError(
                f"{name} {claim.format(fact(one))}, but {other_name} {claim.format(fact(other))}."
            )
    here, there = one._reduction.plain, other._reduction.plain
    here.terms.check_agrees(there.terms, name, other_name)
    shared: list[Label] = [
        task for task, t in zip(here.tasks, places(here.tasks, there.tasks), strict=True) if t is not None
    ]
    same_rows = any(
        np.array_equal(mine, theirs) for mine in here.scatter if mine.any() for theirs in there.scatter
    )
    if same_rows:
        raise InputError(f"{name} describes the same rows as {other_name}. Give each site's summary once.")
    if shared:
        raise InputError(
            f"{name} and {other_name} both have the task {shared[0]!r}. Each site needs a name of its own:"
            " task= in Python, --name on the command line."
        )
