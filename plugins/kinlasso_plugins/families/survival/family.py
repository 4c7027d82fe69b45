"""The family of survival times."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from kinlasso.plugin import (
    Baselines,
    Bools,
    Family,
    Floats,
    InputError,
    Ints,
    Likelihood,
    Matrix,
    Measures,
    OutcomeColumn,
    Recalibrator,
    Rounds,
    traits,
)
from kinlasso_plugins.families.survival.likelihood import PartialLikelihood
from kinlasso_plugins.families.survival.measures import SurvivalMeasures
from kinlasso_plugins.families.survival.names import STATUSES, role
from kinlasso_plugins.families.survival.reading import mark_events, read_times
from kinlasso_plugins.families.survival.recalibration import BreslowProfile, EfronProfile
from kinlasso_plugins.families.survival.risk_sets import RiskSets, risk_pairs
from kinlasso_plugins.families.survival.rounds import CoxRounds


class Survival(Family):
    """Times to an event, which may be censored, under proportional hazards with a baseline for each task.

    y has the columns stop time and event, and then the start time if there is one.
    """

    outcome = "survival"
    is_censored = True
    ratio = "hazard ratio"
    usual_scale = "the log hazard"
    separation = "order the events perfectly"

    @property
    def efron_ties(self) -> bool:
        """Whether tied events follow Efron's rule, and not Breslow's."""
        return traits(self.loss).efron_ties

    @property
    def measures(self) -> Measures:
        return SurvivalMeasures(self.efron_ties)

    @property
    def recalibration(self) -> Recalibrator | None:
        return (EfronProfile if self.efron_ties else BreslowProfile).recalibrate

    @property
    def rounds(self) -> Rounds | None:
        return CoxRounds.of(self)

    def read(self, columns: Sequence[OutcomeColumn], new_rows: bool) -> Floats:
        y = read_times(columns)
        if not (new_rows or self.events(y).any()):
            raise InputError("A survival model needs at least one event, but every row is censored.")
        return y[:, None, :]

    def find_events(
        self, columns: Sequence[OutcomeColumn], labels: Sequence[str], new_rows: bool
    ) -> tuple[int, Floats]:
        named = [j for j, column in enumerate(columns) if role(column.name) in STATUSES]
        status = named[-1] if named else len(columns) - 1
        return status, mark_events(columns[status], labels, new_rows)

    def check(self, y: Floats, rows: Ints) -> None:
        if y.shape[1] > 2 and not traits(self.loss).late_entry:
            raise InputError(
                f"y has start times, but the loss {type(self.loss).__name__} does not declare the trait"
                " late_entry, so it would count every row as at risk from time 0. Use family='cox' or"
                " 'cox-efron'."
            )
        super().check(y, rows)

    def events(self, y: Floats) -> Bools:
        return y[:, 1] > 0

    def strata(self, y: Floats, unit: Ints) -> Ints:
        if y.shape[1] > 2:  # Of a person's intervals, it is the last that has the event.
            return (np.bincount(unit, y[:, 1]) > 0).astype(np.intp)
        return np.asarray(y[np.unique(unit, return_index=True)[1], 1], np.intp)

    def baseline(self, y: Floats, eta: Floats, weight: Floats) -> Floats:
        risk_sets = RiskSets.of(y, eta, weight)
        hazard = np.array([risk_sets.times, risk_sets.log_cumulative_hazard(self.efron_ties)])
        return Baselines.ended(hazard, y[:, 0].max())

    def contrasts(self, y: Floats, bounds: Ints) -> Matrix:
        above, below = np.hstack([risk_pairs(y[first:last]) + first for first, last in pairwise(bounds)])
        unit = sparse.eye_array(len(y), format="csr")
        return unit[above] - unit[below]

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        return PartialLikelihood(y, weight, offset, counts, self.efron_ties)
