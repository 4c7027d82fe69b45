"""A strategy or a kinlasso estimator, as one of a comparison's methods."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from kinlasso._analysis.bench.folds import FoldFit, measures_under
from kinlasso._analysis.refitting import Estimator
from kinlasso._data.arrays import Bools, Floats, partition
from kinlasso._errors import InputError
from kinlasso._estimators import load
from kinlasso._input.arguments import Arguments, as_seed
from kinlasso._input.observations import Observations
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._interfaces.traits import traits
from kinlasso._model import Model
from kinlasso._model.fitting import fit_model
from kinlasso._model.held_out import predict_observed, predictors
from kinlasso._model.intervals import usual_intervals
from kinlasso._model.provenance import has_training_rows
from kinlasso._model.shapes import shapes_in_use

_OF_THE_ROWS = "task_column", "task_order", "as_is", "weight_kind", "event_value", "class_weight", "target"
"""These arguments say which rows are scored and how, so all methods must agree on them."""


@dataclass(frozen=True, eq=False)
class Own:
    """The arguments of a fit, and its family, which may differ from the one that judges it."""

    arguments: Arguments
    family: Family

    @classmethod
    def of(cls, estimator: Estimator, shared: dict[str, Any], seen: Observations) -> Self:
        """Take an estimator as it is, but for the `shared` settings that concern the rows and the folds."""
        given, defaults = estimator.get_params(deep=False), type(estimator)().get_params(deep=False)
        for name in given.keys() & {*_OF_THE_ROWS, "cv", "random_state"}:
            if isinstance(given[name], int | None) and given[name] == defaults[name]:
                given[name] = shared.get(name, given[name])
            elif name in _OF_THE_ROWS and not np.array_equal(given[name], shared[name]):
                raise InputError(f"Its {name} must hold for all methods. Give that to compare.")
        family = estimator._family()
        family = family.for_classes(len(seen.classes)) or family if seen.classes else family
        if (family.outcome, family.stored.link) != (seen.family.outcome, seen.family.stored.link):
            raise InputError(
                f"Its family {family.name!r} cannot be judged as {seen.family.name!r}. Give compare and the"
                " estimator the same family."
            )
        if traits(family.loss).piecewise_linear:  # It estimates a quantile, which no other error rewards.
            own = measures_under(family, given["params"]).error
            if own != (common := measures_under(seen.family, shared["params"]).error):
                raise InputError(
                    f"It minimises the {own}, but would be judged by the {common}. Give compare the same"
                    " family and params."
                )
        family.check(seen.y, seen.row)
        return cls(Arguments(**given | {"random_state": as_seed(given["random_state"])}), family)

    @property
    def lenders(self) -> list[Any]:
        """What is `pretrained`, with the files read."""
        given = self.arguments.pretrained
        listed = given if isinstance(given, list | tuple) else [given]
        return [load(one) if isinstance(one, str | os.PathLike) else one for one in listed]

    def check(self, seen: Observations) -> None:
        """Refuse a pretrained model that was fitted to these rows, since no fold would be new to it."""
        if any(hasattr(one, "_model") and has_training_rows(one._model, seen) for one in self.lenders):
            raise InputError(
                "A pretrained model was fitted to many of these rows, so every held-out error would be too"
                " low. Give a model of other rows."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the fits, with plugins in place of their names."""
        plugins = {kind: self.arguments.plugin(kind) for kind in ("strategy", "criterion", "tuner")}
        plugins |= {"penalty": self.arguments.chosen_penalty, "family": self.family}
        return vars(self.arguments) | plugins | {"pretrained": self.lenders, "n_jobs": None, "seed": None}

    def fit(self, seen: Observations, train: Bools, test: Bools, stem: Path | None) -> FoldFit:
        """Tune and fit on `train`, and predict `test`. The names of any studies' files start with `stem`."""
        seen = replace(seen, family=self.family, terms=self.arguments.terms)
        arguments = self.arguments.within(seen.tasks, np.unique(seen.task[train]))
        if stem and (tuner := arguments.plugin("tuner")).runs_study and hasattr(tuner, "storage"):
            arguments = replace(arguments, tuner=_Journals(tuner, stem))
        model = fit_model(seen.select(train), arguments)[0]
        eta, numbers, empty = predict_observed(model, seen, test)
        offset = 0 if seen.offset is None else seen.offset[test]
        return FoldFit(
            eta,
            featureless=_task_means(model, seen, train)[seen.task[test]],
            baseline=numbers % (len(model.tasks) + 1),
            baselines=tuple(model.baselines),
            interval=usual_intervals(model, seen.family, eta + offset, numbers, empty),
            shapes=len(shapes_in_use(model)),
            columns=float(model.schema.columns_of(np.asarray(model.coef.any(axis=(0, 1)))).sum()),
        )


@dataclass(frozen=True, eq=False)
class _Journals(Tuner):
    """A tuner that keeps each of its studies in a file of its own, since one fit may tune several times.

    The studies of an unfinished fit start again, since one that resumed would draw other trials.
    """

    tuner: Any
    stem: Path
    numbers: Iterator[int] = field(default_factory=itertools.count)

    runs_study: ClassVar[bool] = True

    def tune(self, strategy: Strategy, job: Job) -> Fit:
        self.stem.parent.mkdir(parents=True, exist_ok=True)  # A cluster's worker may have its own disk.
        (journal := Path(f"{self.stem}-{next(self.numbers)}.journal")).unlink(missing_ok=True)
        tuner: Tuner = replace(self.tuner, storage=journal)
        return tuner.tune(strategy, job)


def _task_means(model: Model, seen: Observations, train: Bools) -> Floats:
    """Return the mean predictor of each task's training rows, or of all for a task that has none."""
    eta, task, weight = predictors(model, seen, train), seen.task[train], seen.weight[train]
    means = np.tile(np.average(eta, axis=0, weights=weight), (len(seen.tasks), 1))
    for own in partition(task):
        means[task[own[0]]] = np.average(eta[own], axis=0, weights=weight[own])
    return means
