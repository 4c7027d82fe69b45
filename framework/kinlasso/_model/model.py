"""A fitted model as plain data. It predicts without any plugin, and it is what a model file holds."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints, Label, Matrix, partition
from kinlasso._input.labels import Layout
from kinlasso._input.schema import Schema
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.families import restored
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.findings import Extras
from kinlasso._interfaces.link import StoredFamily
from kinlasso._interfaces.part import Part, Parts
from kinlasso._model.training import Training

POOLED = -1
"""This task number stands for a task that `fit` never saw, which gets the pooled model."""


@dataclass(frozen=True, eq=False)
class Model:
    """A schema, a link, coefficients in the user's units, and parts. A new feature adds a part."""

    schema: Schema
    link: StoredFamily
    layout: Layout
    tasks: tuple[Label, ...]
    lenders: tuple[Label, ...]
    """The other tasks that `fit` saw, when it had a target."""
    sources: tuple[Label, ...] | None
    """The tasks that lent, when there was a target or a list of sources."""
    classes: tuple[Label, ...] | None
    event: Label | None
    """Of two classes, the one that outputs describe. None means the second, whose log odds `coef` gives."""
    needs_offset: bool
    coef: Floats
    """The shape is tasks × outputs × features, with an output for each class of a multinomial model."""
    intercept: Floats
    """The shape is tasks × outputs."""
    pooled_coef: Floats
    """The shape is outputs × features."""
    pooled_intercept: Floats
    """There is one for each output."""
    rows: Ints
    """Each task's number of rows."""
    task_scale: Floats
    """Each task's y was divided by this while fitting."""
    feature_scale: Floats
    """Each feature's standard deviation, which makes coefficients comparable."""
    strategy: str
    penalty: str
    params: dict[str, float | dict[Label, float]]
    results: dict[str, list[Any]]
    """Columns of equal length, with a row per candidate and λ: text, or numbers that may be NaN or inf."""
    parts: Parts = field(default_factory=Parts)

    def check(self) -> None:
        """Raise a `ValueError` that names the first field or part that disagrees with the rest."""
        tasks, features, classes = len(self.tasks), len(self.schema.names), len(self.classes or ())
        outputs = classes if self.link.link == "softmax" else 1
        shapes = {
            "coef": (tasks, outputs, features),
            "intercept": (tasks, outputs),
            "pooled_coef": (outputs, features),
            "pooled_intercept": (outputs,),
            "rows": (tasks,),
            "task_scale": (tasks,),
            "feature_scale": (features,),
        }
        rules = {
            "tasks": 0 < tasks == len(set(self.tasks)),
            **{name: getattr(self, name).shape == shape for name, shape in shapes.items()},
            "schema": self.schema.fill is None or self.schema.fill.shape == (features,),
            "link": (self.link.link in ("hazard", "cumulative")) == (Baselines in self.parts),
            "classes": bool(classes) == (self.link.outcome in ("binary", "classes", "ordered")),
            "event": self.event in (None, *(self.classes or ())),
            "coefficients": np.isfinite(self.coef).all() and np.isfinite(self.intercept).all(),
            "results": len(set(map(len, self.results.values()))) <= 1,
        }
        if broken := [name for name, holds in rules.items() if not holds]:
            raise ValueError(f"its field {broken[0]!r} does not fit the rest")
        if broken := [part.name for part in self.parts if not part.agrees_with(self)]:
            raise ValueError(f"its part {broken[0]!r} does not fit the rest")

    def with_parts(self, *parts: Part | None) -> Self:
        """Return a copy in which each of these parts replaces any of its name. None adds nothing."""
        return replace(self, parts=self.parts.adding(*parts))

    @property
    def family(self) -> Family:
        """The family, for whatever needs more than predictions. A built-in stands in for an absent plugin."""
        return restored(self.link).with_params(self.params)

    @property
    def training(self) -> Training | None:
        """The facts about the training rows, which the oldest models lack."""
        return self.parts.get(Training)

    @property
    def extras(self) -> dict[str, Any]:
        """What else the strategy or the fit has reported, as JSON values."""
        return self.parts[Extras].values if Extras in self.parts else {}

    @property
    def event_class(self) -> int:
        """The place of the event among two classes."""
        return 0 if self.classes and self.event == self.classes[0] else 1

    @property
    def sign(self) -> int:
        """The factor that turns `coef` into effects on the event: -1 if that is the first of two classes."""
        return 2 * self.event_class - 1

    @property
    def events(self) -> tuple[int, ...] | None:
        """Each task's number of training rows with an event or of the event's class, if that is known."""
        if not (second := self.training and self.training.events):
            return None
        return second if self.event_class else tuple((self.rows - second).tolist())

    @property
    def needs_task(self) -> bool:
        """Whether each row's task must be given to predict."""
        return self.layout == "long" and len(self.tasks) + len(self.lenders) > 1

    @property
    def needed(self) -> Bools:
        """Which features any task or the pooled model uses. New rows need no others."""
        return np.asarray(self.coef.any(axis=(0, 1)) | self.pooled_coef.any(axis=0))

    @property
    def measured(self) -> Bools:
        """Which features had a value in any of each task's rows. An older model takes it that all had."""
        return np.ones_like(self.varied) if self.training is None else self.training.measured

    @property
    def varied(self) -> Bools:
        """Which features varied in each task's rows. Elsewhere a coefficient is wholly borrowed.

        An older model knows only which features varied at all.
        """
        if self.training is None:
            return np.broadcast_to(self.feature_scale > 0, (len(self.tasks), len(self.feature_scale)))
        return self.training.varied

    def linear_predictor(self, X: Matrix, task: Ints) -> Floats:
        """Return the predictor, rows × outputs, for encoded rows and each row's task number or `POOLED`."""
        eta = np.empty((X.shape[0], self.coef.shape[1]))
        for rows in partition(task):
            t = task[rows[0]]
            coef = self.pooled_coef if t == POOLED else self.coef[t]
            intercept = self.pooled_intercept if t == POOLED else self.intercept[t]
            own = X if len(rows) == len(task) else X[rows]
            # BLAS rounds a row's sum differently by its place, so equal rows would not tie.
            eta[rows] = (own @ coef.T if sparse.issparse(own) else np.einsum("ij,kj", own, coef)) + intercept
        return eta

    def mean(self, eta: Floats, task: Ints) -> Floats:
        """Return the mean of y or the probabilities of the classes, given the predictors and their tasks."""
        return self.link.mean(eta, self.baselines, task)

    def log_probabilities(self, eta: Floats, task: Ints) -> Floats:
        """Return the logarithm of each class's probability."""
        return self.link.log_probabilities(eta, self.baselines, task)

    @property
    def baselines(self) -> tuple[Floats, ...]:
        """Each task's hazard or thresholds and then the pool's, if the link has any."""
        return self.parts[Baselines].by_task if Baselines in self.parts else ()
