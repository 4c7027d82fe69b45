"""The fits to folds, from which the estimates start."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from kinlasso._analysis.effects.contrasts import Contrasts
from kinlasso._analysis.effects.terms import term_names
from kinlasso._analysis.refitting import fit_part
from kinlasso._data.arrays import Bools, Floats
from kinlasso._input.arguments import Arguments
from kinlasso._input.observations import Observations
from kinlasso._input.splits import split
from kinlasso._interfaces.registry import registry
from kinlasso._model import Model
from kinlasso._model.held_out import places_in
from kinlasso._model.repeated_warnings import RepeatedWarnings
from kinlasso._search.progress import report_progress


@dataclass(frozen=True, eq=False)
class Folds:
    fits: list[tuple[Bools, Model]]
    """Each fold's observations, and a model that was fitted without them."""

    @classmethod
    def of(cls, seen: Observations, arguments: Arguments, cv: int, repeated: RepeatedWarnings) -> "Folds":
        name = registry().name("strategy", arguments.strategy)
        folds, fits = split(seen, cv, arguments.seed), []
        for number, (train, test) in enumerate(folds):
            report_progress("Estimating effects", number, len(folds))
            fits.append((test, fit_part(seen, arguments, train, repeated, name)))
        report_progress("Estimating effects", len(folds), len(folds))
        return cls(fits)

    def start(self, seen: Observations, contrasts: Contrasts) -> Floats:
        """Return each observation's coefficients from the fit without it."""
        start = np.zeros_like(contrasts.X)
        for test, model in self.fits:
            start[test] = contrasts.coefficients(model, places_in(model, seen))[seen.task[test]]
        return start

    def stability(self) -> dict[str, float]:
        """Return the share of the folds that use each column and each pair."""
        counts = Counter[str]()
        for _, model in self.fits:
            names = term_names(model.schema)
            counts.update(dict.fromkeys(names, 0) | dict.fromkeys(names[model.coef[:, 0].any(axis=0)], 1))
        return {name: count / len(self.fits) for name, count in counts.items()}
