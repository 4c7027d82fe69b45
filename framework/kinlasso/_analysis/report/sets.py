"""The credible sets in a report, and their figure."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kinlasso._analysis.credible_sets import DIFFERS, SHOWN, CredibleSets, find_sets
from kinlasso._analysis.refitting import Estimator
from kinlasso._analysis.report.drawing import (
    BLUE,
    GREY,
    ORANGE,
    check_result,
    check_top,
    new_figure,
    open_frame,
    plain,
)
from kinlasso._errors import InputError, quiet
from kinlasso._interfaces.single_effects import SingleEffects
from kinlasso._interfaces.term import Knots

WIDE, ROWS_PER_COLUMN = 50, 10
"""Data is wide from this many columns, unless the median task has more than so many rows for each."""


def sets_to_report(fitted: Estimator, table: dict[str, Any] | None) -> CredibleSets | None:
    """Return the model's own sets, or else find those of its training `table` if that is given and wide."""
    model, columns = fitted._model, len(fitted._model.schema.columns)
    if SingleEffects in model.parts:
        return CredibleSets._of(model)
    if table is None or columns < max(WIDE, np.median(model.rows) / ROWS_PER_COLUMN):
        return None
    by_role = (table[role] for role in ("X", "y", "task", "sample_weight", "offset", "groups"))
    kept = {
        name: getattr(fitted, name) for name in ("family", "forced", "penalty_weights", "target", "sources")
    }
    curved = [basis.column for basis in model.schema.bases if isinstance(basis, Knots)]
    try:
        with quiet():  # The other measurements have given the warnings about this table.
            seen = fitted._observe(**fitted._as_at_fit(*by_role))
            return find_sets(seen, type(fitted)("susie", **kept)._arguments(), curved)
    except InputError:  # The family has no likelihood, or the table is too large.
        return None


def sets(found: CredibleSets, *, top: int = 12) -> Figure:
    """Draw each member of the strongest credible sets as a bar, whose length is its probability.

    Parameters
    ----------
    found : CredibleSets
        The result of `kinlasso.credible_sets`.
    top : int
        The most sets to draw.

    Returns
    -------
    matplotlib.figure.Figure
        The sets from the top down. Those whose effect differs between tasks are orange.
    """
    check_result(found, CredibleSets, "credible_sets")
    check_top(top)
    if not (shown := found._members()[:top]):
        raise InputError("There is no credible set to draw.")
    table, places, names = found.sets, list[float](), list[str]()
    figure = new_figure(1 + 0.24 * sum(min(len(members), SHOWN + 1) + 0.6 for members in shown), 8)
    axes = figure.subplots()
    for number, (members, task) in enumerate(zip(shown, found._tasks, strict=False), 1):
        own, probability = zip(*found._abridged(members), strict=True)
        at = (places[-1] + 1.6 if places else 0) + np.arange(len(own))
        differs = table["differs"][members[0]] >= DIFFERS
        axes.barh(at, probability, color=ORANGE if differs else BLUE)
        remark = f", only in {plain(task)}" if task is not None else ", differs between tasks" * bool(differs)
        axes.text(1.02, at[0], f"set {number}{remark}", va="center", fontsize=9)
        if places:
            axes.axhline(at[0] - 0.8, color=GREY, linewidth=0.4)
        places, names = [*places, *at], [*names, *own]
    axes.set_yticks(places, [plain(name, 40) for name in names], fontsize=9)
    axes.set(xlim=(0, 1), ylim=(places[-1] + 0.8, -0.8), xlabel="probability of carrying the set's effect")
    open_frame(axes)
    return figure
