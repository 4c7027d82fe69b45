"""The summaries of one fit, checked against each other."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from kinlasso._data.arrays import Label
from kinlasso._errors import InputError, first_few, warn_about_data
from kinlasso._input.arguments import Arguments
from kinlasso._input.cells import folded
from kinlasso._input.labels import places
from kinlasso._input.spelling import merged
from kinlasso._input.suspects.screening import AsIs
from kinlasso._interfaces.family import Family
from kinlasso._summaries import file
from kinlasso._summaries.reduction import Reduction, combined, loss_text
from kinlasso._summaries.summary import Summary

_MUST_AGREE: dict[str, Callable[[Reduction], object]] = {
    "has the family {}": lambda one: one.family,
    "has the loss {}": lambda one: one.loss,
    "has the classes {}": lambda one: ", ".join(map(str, one.classes or ())),
    "is of round {}": lambda one: one.round,
    "was made at the model {}": lambda one: one.start,
    "has {} offset": lambda one: "an" if one.has_offset else "no",
}
_EVENT = {"1", "true", "yes"}


def collect(given: Iterable[Any]) -> dict[str, Reduction]:
    """Read summaries that belong together, and return them by the names that a message gives them."""
    if isinstance(given, str | os.PathLike | Summary) or not isinstance(given, Iterable):
        raise InputError("summaries must be a list of summaries, or of their files.")
    found: dict[str, Reduction] = {}
    for k, one in enumerate(given):
        if not isinstance(one, str | os.PathLike | Summary):
            raise InputError(f"summaries[{k}] is a {type(one).__name__}, not a summary or its file.")
        name = f"summaries[{k}]" if isinstance(one, Summary) else str(one)
        summary = one._reduction if isinstance(one, Summary) else file.read(one)
        for other in found.items():
            _check_pair(name, summary, *other)
        found[name] = summary
    if not found:
        raise InputError("summaries is empty.")
    return found


def reconciled(summaries: dict[str, Reduction], family: Family, arguments: Arguments) -> Reduction:
    """Return the reduction of all sites' rows, with their weights on one scale."""
    (name, first), as_is = next(iter(summaries.items())), AsIs.of(arguments.as_is)
    if (first.family, first.loss) != (family.name, loss_text(family)):
        estimator = "TransferClassifier" if first.classes else "TransferRegressor"
        raise InputError(
            f"{name} has the family {first.loss or first.family}, not {loss_text(family) or family.name}. Fit"
            f" it with {estimator}(family={first.loss or repr(first.family)})."
        )
    events = {one.event: name for name, one in summaries.items() if one.event is not None}
    if len(events) > 1 and arguments.event_value is None:
        listed = first_few(f"{event!r} in {name}" for event, name in events.items())
        raise InputError(
            f"The sites differ in the event's class: {listed}. Give event_value (--event-value)."
        )
    if family.is_censored and "y" not in as_is:
        _check_events(summaries)
    if "task" not in as_is:
        _check_spelling("the task", {name: list(one.tasks) for name, one in summaries.items()})
    columns = {name: [c for c in one.variables.columns if c not in as_is] for name, one in summaries.items()}
    _check_spelling("the column", columns)
    # The order of the files must not count, so the columns take theirs from the first task.
    ordered = dict(sorted(summaries.items(), key=lambda pair: str(next(iter(pair[1].tasks)))))
    return replace(combined(_on_one_scale(ordered)), event=next(iter(events), None))


def _check_events(summaries: dict[str, Reduction]) -> None:
    """Refuse survival times whose events the sites name differently, as one may have named the censored."""
    marks = {}
    for name, one in summaries.items():
        words = {folded(word) for word in one.roles.event_value or "1"}
        marks["1" if words <= _EVENT else " or ".join(sorted(words))] = name
    if len(marks) > 1:
        raise InputError(
            f"The sites differ in what marks an event: {first_few(f'{m} in {n}' for m, n in marks.items())}."
            " If a site has named the wrong value, it must summarise again. If all mean the same event, give"
            ' as_is="y" (--as-is y).'
        )


def _check_spelling(what: str, labels: Mapping[str, Sequence[Label]]) -> None:
    """Refuse a name that one site spells in one way, and another site in another."""
    words = {name: {word for word in own if isinstance(word, str)} for name, own in labels.items()}
    chosen, first = merged(set().union(*words.values())), dict[str, tuple[str, str]]()
    for name, own in words.items():
        for word in sorted(own):
            other, there = first.setdefault(chosen[word], (word, name))
            if other not in own and word not in words[there]:
                raise InputError(
                    f"{name} has {what} {word!r}, and {there} has {other!r}. If these are the same, rename"
                    " one. If they are not, give as_is=True (--as-is all)."
                )


def _on_one_scale(parts: dict[str, Reduction]) -> list[Reduction]:
    """Give each site's sampling weights a mean of 1, if another site has no weights."""
    kinds = {part.weight_kind: name for name, part in parts.items()}
    if "sampling" in kinds and "counts" in kinds:
        raise InputError(
            f"The weights of {kinds['counts']} count rows, but {kinds['sampling']} has sampling weights. Give"
            " all sites one weight_kind (--weight-kind)."
        )
    if not ("sampling" in kinds and None in kinds):
        return list(parts.values())
    warn_about_data(f"{kinds[None]} has no weights, so each other site's were brought to a mean of 1.")
    return [part.reweighted(part.whole.rows / part.whole.mass) for part in parts.values()]


def _check_pair(name: str, one: Reduction, other_name: str, other: Reduction) -> None:
    outcomes = [", ".join(summary.outcome) for summary in (one, other)]
    if all(outcomes) and folded(outcomes[0]) != folded(outcomes[1]):
        raise InputError(f"{name} is of the outcome {outcomes[0]!r}, but {other_name} of {outcomes[1]!r}.")
    for claim, fact in _MUST_AGREE.items():
        if fact(one) != fact(other):
            raise InputError(
                f"{name} {claim.format(fact(one))}, but {other_name} {claim.format(fact(other))}."
            )
    one.variables.check_agrees(other.variables, name, other_name)
    pairs = product(*([task.whole for task in own.tasks.values()] for own in (one, other)))
    if any(
        np.array_equal(a.mean, b.mean) and np.array_equal(a.scatter, b.scatter) and a.scatter.any()
        for a, b in pairs
    ):
        raise InputError(f"{name} describes the same rows as {other_name}. Give each site's summary once.")
    if shared := [[*other.tasks][t] for t in places(one.tasks, tuple(other.tasks)) if t is not None]:
        raise InputError(
            f"{name} and {other_name} both have the task {shared[0]!r}. Each site needs a name of its own:"
            " task= in Python, --name on the command line."
        )
