"""From the held-out coefficients to `Effects`: each task's estimates, and then their mean and its tests."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kinlasso._analysis.effects import tables
from kinlasso._analysis.effects.across import JointEstimates
from kinlasso._analysis.effects.assumption import constancy
from kinlasso._analysis.effects.between import between_tasks
from kinlasso._analysis.effects.contrasts import Contrasts
from kinlasso._analysis.effects.folds import Folds
from kinlasso._analysis.effects.result import BETWEEN, SEPARATES, Effects
from kinlasso._analysis.effects.strong import unshrunk
from kinlasso._analysis.effects.terms import Choices
from kinlasso._analysis.effects.within import Estimates, Instruments, Task, estimate, likelihood_of
from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, first_few
from kinlasso._input.arguments import Arguments
from kinlasso._input.labels import label_array
from kinlasso._input.observations import Observations
from kinlasso._input.training import targets_and_pool, task_scale


def infer(
    seen: Observations,
    arguments: Arguments,
    contrasts: Contrasts,
    folds: Folds,
    choices: Choices,
    level: float,
    fdr: float,
) -> Effects:
    start = folds.start(seen, contrasts)
    targets = np.sort(targets_and_pool(seen.tasks, arguments)[0])
    scale = task_scale(seen, arguments) if len(targets) > 1 else np.ones(len(seen.tasks))
    found, notes = _within_tasks(seen, contrasts, start, targets)
    joint, rows = JointEstimates(found, contrasts, seen.row, scale), likelihood_of(seen, contrasts.parts[0])
    if joint.filling and rows.is_collapsible and not rows.is_quadratic:
        # Under the log link, the variance v that a fill misses raises a row's mean by exp(v/2).
        shift = (contrasts.empty @ joint.filling.unexplained)[:, None] / 2
        seen = replace(seen, offset=shift if seen.offset is None else seen.offset + shift)
        found, notes = _within_tasks(seen, contrasts, start, targets)
        joint = JointEstimates(found, contrasts, seen.row, scale)
    # Levels in different units of y, or of outcomes that share their rows, cannot be compared.
    comparable = seen.layout != "wide" and (scale == 1).all()
    between = between_tasks(seen, contrasts, joint, start, _sign(seen)) if comparable else {}
    values, unit = np.full((3, *notes.shape), np.nan), scale[joint.tasks, None]
    values[:, joint.tasks] = joint.estimate * unit, joint.variance * unit**2, joint.df
    methods = np.array([found[t].method if t in found else "" for t in targets], dtype=object)
    labels = [seen.tasks[t] for t in targets]
    by_task = tables.by_task(contrasts, labels, values[:, targets], methods, notes[targets], level)
    by_feature = tables.by_feature(
        contrasts, joint, between, notes[targets], choices, folds.stability(), level
    )
    if rows.assumption:
        own, overall = constancy(seen, contrasts, found)
        by_task["p_assumption"] = own[targets].ravel()
        by_feature |= tables.of_assumption(contrasts, overall)
    if seen.event is not None:  # Otherwise a file of a table could be read the wrong way round.
        for table in by_task, by_feature:
            table["event"] = np.repeat(label_array([seen.event]), len(table["note"]))
    return Effects(
        by_task,
        by_feature,
        tables.by_group(arguments.feature_groups or {}, contrasts, joint, by_feature, choices),
        seen.family.ratio,
        level,
        fdr,
        scale[targets],
        tuple(contrasts.terms.keys() - set(contrasts.schema.columns)),
        tuple(_remarks(seen, contrasts, notes, choices, BETWEEN in by_feature["note"])),
        seen.event,
        rows.assumption,
        rows.drift,
    )


def _sign(seen: Observations) -> int:
    """Return −1 if the event is the first class, since the fits give the log odds of the second."""
    return -1 if seen.classes and seen.event == seen.classes[0] else 1


def _within_tasks(
    seen: Observations, contrasts: Contrasts, start: Floats, targets: Ints
) -> tuple[dict[int, Estimates], NDArray[np.object_]]:
    """Return the estimates of the targets that have any, and the notes of all tasks and features."""
    tasks = [_task(seen, contrasts, start, t) for t in range(len(seen.tasks))]
    if not (found := _estimates(tasks, targets.tolist())):
        reasons = first_few(f"{seen.tasks[t]!r} ({tasks[t].obstacle})" for t in targets)
        raise InputError(f"No task can show an effect: {reasons}. Merge tasks, or bring more rows.")
    notes = contrasts.notes.copy()
    for t in targets.tolist():
        if (own := found.get(t)) is None:
            notes[t, notes[t] == ""] = tasks[t].obstacle
            continue
        notes[t, (notes[t] == "") & np.isnan(own.estimate)] = "collinear"
        found[t] = replace(own, estimate=np.where(notes[t] == "", _sign(seen) * own.estimate, np.nan))
        notes[t, (contrasts.notes[t] == "") & own.separating] = SEPARATES
    return found, notes


def _task(seen: Observations, contrasts: Contrasts, start: Floats, number: int) -> Task:
    rows, none = contrasts.parts[number], np.zeros(start.shape[1], bool)
    likelihood, X, fills = likelihood_of(seen, rows), contrasts.X[rows], contrasts.fills[rows]
    task = Task(
        seen.family, likelihood, X, start[rows], fills, seen.unit[rows], seen.groups is not None, none
    )
    return task if task.obstacle else replace(task, separating=contrasts.separating(number, likelihood))


def _estimates(tasks: list[Task], targets: list[int]) -> dict[int, Estimates]:
    """Estimate the effects in those targets that can show any."""
    usable = {t: task for t, task in enumerate(tasks) if not task.obstacle}
    instruments = Instruments([*usable.values()])
    found = {t: estimate(usable[t], instruments) for t in targets if t in usable}
    debiased = [t for t, own in found.items() if own.method == "debiased"]
    if not debiased or tasks[0].likelihood.is_collapsible:
        return found
    first = [found.get(t) or estimate(task, instruments) for t, task in usable.items()]
    usable = dict(zip(usable, unshrunk([*usable.values()], first), strict=True))
    instruments = Instruments([*usable.values()])
    return found | {t: estimate(usable[t], instruments) for t in debiased}


def _remarks(
    seen: Observations, contrasts: Contrasts, notes: NDArray[np.object_], choices: Choices, between: bool
) -> Iterator[str]:
    family, schema = seen.family, contrasts.schema
    if seen.event is not None:
        yield f"The odds are those of the outcome {seen.event!r}."
    if seen.weight_kind == "sampling" and np.ptp(seen.weight):
        yield "The weights are sampling weights. If each stands for that many rows, their kind is 'counts'."
    if seen.weight_kind == "counts" and not family.has_trials:
        yield "Each weight counts as that many rows."
    if choices.candidates:
        yield f"The tests allow for the fit's choice of these terms: {first_few(choices.candidates)}."
    if choices.dropped:
        yield f"Unconfirmed curves are made lines, and such pairs dropped: {first_few(choices.dropped)}."
    if between:
        yield "Descriptors are tested with the tasks as the units."
    if len(separating := np.flatnonzero((notes == SEPARATES).any(axis=0))):
        yield (
            f"These features have no finite {family.ratio or 'effect'} in the tasks where they"
            f" {family.separation}: {first_few(schema.names[j] for j in separating)}. In q and in"
            " any mean, a penalised estimate stands in."
        )
    if contrasts.filled:
        yield f"Empty cells of {first_few(map(repr, contrasts.filled))} were filled from their rows."
    if contrasts.misfilled:
        yield (
            f"Rows in which {first_few(map(repr, contrasts.misfilled))} is empty are left out where their"
            " task can spare them, since a linear fill would bias the other effects."
        )
    if len(contrasts.lacked):
        yield "A task that never measured a column is adjusted for it by its effect in the other tasks."
