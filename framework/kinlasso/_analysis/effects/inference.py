"""From the held-out coefficients to `Effects`: each task's estimates, and then their mean and its tests."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kinlasso._analysis.effects import tables
from kinlasso._analysis.effects.across import JointEstimates
from kinlasso._analysis.effects.contrasts import Contrasts
from kinlasso._analysis.effects.result import SEPARATES, Effects
from kinlasso._analysis.effects.strong import unshrunk
from kinlasso._analysis.effects.within import Estimates, Instruments, Task, estimate
from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, first_few
from kinlasso._input.arguments import Arguments
from kinlasso._input.labels import label_array
from kinlasso._input.observations import Observations
from kinlasso._input.training import targets_and_pool, task_scale


def infer(
    seen: Observations,
    arguments: Arguments,
    contrasts: Contrasts,
    start: Floats,
    stability: Floats,
    level: float,
    fdr: float,
) -> Effects:
    """Take each observation's coefficients from a fit without it, and how often each column was used."""
    tasks = [_task(seen, contrasts, start, t) for t in range(len(seen.tasks))]
    targets = np.sort(targets_and_pool(seen.tasks, arguments)[0])
    if not (found := _estimates(tasks, targets.tolist())):
        reasons = first_few(f"{seen.tasks[t]!r} ({tasks[t].obstacle})" for t in targets)
        raise InputError(f"No task can show an effect: {reasons}. Merge tasks, or bring more rows.")
    notes = contrasts.notes.copy()
    # The fits give the log odds of the second class.
    sign = -1 if seen.classes and seen.event == seen.classes[0] else 1
    for t in targets.tolist():
        if (own := found.get(t)) is None:
            notes[t, notes[t] == ""] = tasks[t].obstacle
            continue
        notes[t, (notes[t] == "") & np.isnan(own.estimate)] = "collinear"
        found[t] = replace(own, estimate=np.where(notes[t] == "", sign * own.estimate, np.nan))
        notes[t, (contrasts.notes[t] == "") & own.separating] = SEPARATES

    scale = task_scale(seen, arguments) if len(targets) > 1 else np.ones(len(tasks))
    rows = [seen.row[contrasts.parts[t]] for t in found]
    columns = JointEstimates([*found.values()], rows, contrasts.measured[[*found]], scale[[*found]])
    by_task = tables.by_task(contrasts, {seen.tasks[t]: found.get(t) for t in targets}, notes[targets], level)
    by_feature = tables.by_feature(contrasts, columns, notes[targets], stability, level)
    if seen.event is not None:  # Otherwise a file of a table could be read the wrong way round.
        for table in by_task, by_feature:
            table["event"] = np.repeat(label_array([seen.event]), len(table["note"]))
    return Effects(
        by_task,
        by_feature,
        seen.family.ratio,
        level,
        fdr,
        scale[targets],
        np.where(contrasts.indicator, np.nan, contrasts.scale),
        tuple(_remarks(seen, contrasts, notes)),
        seen.event,
    )


def _task(seen: Observations, contrasts: Contrasts, start: Floats, number: int) -> Task:
    rows, grouped = contrasts.parts[number], seen.groups is not None
    counts = seen.weight_kind != "sampling" and not (seen.weight % 1).any()
    offset = np.zeros(len(seen.y)) if seen.offset is None else seen.offset[:, 0]
    likelihood = seen.family.likelihood(seen.y[rows], seen.weight[rows], offset[rows], counts)
    none = np.zeros(start.shape[1], bool)
    task = Task(seen.family, likelihood, contrasts.X[rows], start[rows], seen.unit[rows], grouped, none)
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


def _remarks(seen: Observations, contrasts: Contrasts, notes: NDArray[np.object_]) -> Iterator[str]:
    family, schema = seen.family, contrasts.schema
    if seen.event is not None:
        yield f"The odds are those of the outcome {seen.event!r}."
    if seen.weight_kind == "sampling" and np.ptp(seen.weight):
        yield "The weights are sampling weights. If each stands for that many rows, their kind is 'counts'."
    if seen.weight_kind == "counts" and not family.has_trials:
        yield "Each weight counts as that many rows."
    if (shaped := ~schema.is_line & ~schema.is_level).any():
        names = first_few(repr(schema.columns[j]) for j in np.unique(schema.origins[shaped]))
        yield f"Several features describe each of {names}. They are tested together, and none is a slope."
    if len(separating := np.flatnonzero((notes == SEPARATES).any(axis=0))):
        yield (
            f"These features have no finite {family.ratio or 'effect'} in the tasks where they"
            f" {family.separation}: {first_few(schema.names[j] for j in separating)}. In q and in"
            " any mean, a penalised estimate stands in."
        )
    if contrasts.filled:
        yield (
            f"Empty cells of {first_few(map(repr, contrasts.filled))} were put at their task's mean, so the"
            " effects of columns that correlate with those are adjusted only in part, and may be spurious."
        )
