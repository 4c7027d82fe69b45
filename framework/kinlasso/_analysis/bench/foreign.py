"""Any scikit-learn estimator, as one of a comparison's methods."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module, util
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from kinlasso._analysis.bench.folds import FoldFit
from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError, quiet
from kinlasso._input.arguments import Arguments
from kinlasso._input.frames import take_rows
from kinlasso._input.labels import label_array, places
from kinlasso._input.learning import training_cells
from kinlasso._input.observations import Observations
from kinlasso._input.training import task_scale
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.link import Link

_NATIVE_CATEGORIES = "categorical_features", "cat_features", "enable_categorical", "feature_types"
_LINKS: dict[Link, Callable[[Floats], Floats]] = {
    "identity": np.asarray,
    "hazard": np.asarray,
    "softplus": lambda mean: mean + np.log(-np.expm1(-mean)),
    "logit": special.logit,
    "probit": special.ndtri,
    "cloglog": lambda mean: np.log(-np.log1p(-mean)),
    **dict.fromkeys(("log", "softmax", "cumulative"), np.log),
}


@dataclass(frozen=True, eq=False)
class Foreign:
    """An estimator, with the comparison's `arguments`. Its predictions are turned into linear predictors."""

    estimator: Any
    arguments: Arguments

    def check(self, seen: Observations) -> None:
        """Refuse the estimator unless it can make use of all that the other methods are given."""
        if isinstance(self.estimator, type):
            raise InputError(f"It is a class. Did you mean {self.estimator.__name__}()?")
        if hasattr(self.estimator, "predict_proba") != bool(seen.classes):
            needed = "a classifier with predict_proba" if seen.classes else "a regressor"
            raise InputError(f"The family {seen.family.name!r} needs {needed}.")
        if seen.offset is not None:
            raise InputError("A scikit-learn estimator takes no offset. Make it a feature, or part of y.")
        if seen.family.is_censored and not has_fit_parameter(self.estimator, "task"):
            raise InputError(
                "Survival needs log relative hazards within each task. Wrap it in an estimator whose fit and"
                " predict take task, and which predicts those."
            )
        if (seen.weight != 1).any() and not has_fit_parameter(_step(self.estimator, -1)[1], "sample_weight"):
            raise InputError("The rows or the classes have weights, but its fit takes no sample_weight.")

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the fits."""
        return {"estimator": self._fresh(), "scale_tasks": self.arguments.scale_tasks}

    def fit(self, seen: Observations, train: Bools, test: Bools, stem: object) -> FoldFit:
        """Fit a clone to `train`, and predict `test`."""
        # Observations are sorted by y, which would spoil an estimator's own unshuffled folds.
        keys = [seen.row, *([] if seen.time is None else [seen.time[seen.row]])]
        order = np.lexsort([*keys, seen.task] if seen.layout == "wide" else keys)
        estimator, part = self._fresh(), replace(seen.select(order[train[order]]), terms=None)
        y = label_array(seen.classes)[part.y[:, 0].astype(np.intp)] if seen.classes else part.y
        y = y if seen.classes or seen.family.is_censored else y[:, 0]
        given: dict[str, Any] = (
            {f"{_step(estimator, -1)[0]}sample_weight": part.weight} if (seen.weight != 1).any() else {}
        )
        if seen.shares_units and has_fit_parameter(estimator, "groups"):
            given["groups"] = part.unit
        new_task = np.array([-1 if k is None else k for k in places(seen.tasks, part.tasks)])[seen.task[test]]
        if has_fit_parameter(estimator, "task"):
            X, new = take_rows(seen.X, part.row), take_rows(seen.X, seen.row[test])
            estimator.fit(X, y, task=label_array(part.tasks)[part.task], **given)
            asked, unit = {"task": label_array(seen.tasks)[seen.task[test]]}, np.ones(len(new_task))
        else:
            X, new = self._features(part, np.r_[part.row, seen.row[test]], np.r_[part.task, new_task])
            scale = task_scale(seen.select(train), self.arguments)
            estimator.fit(X, y if (scale == 1).all() else y / scale[part.task], **given)
            asked, unit = {}, np.r_[scale, scale.mean()][new_task]
        if seen.classes:
            mean = np.zeros((len(new_task), len(seen.classes)))  # The training rows may lack a class.
            known: Any = places(estimator.classes_.tolist(), seen.classes)
            mean[:, known] = estimator.predict_proba(new, **asked)
        else:
            mean = np.reshape(estimator.predict(new, **asked), (len(unit), 1)) * unit[:, None]
        levels = _linked(seen.family, _task_means(part)[new_task])
        return FoldFit(_linked(seen.family, mean), levels, baseline=np.zeros_like(new_task))

    def _fresh(self) -> Any:
        """Return a clone, with the comparison's seed wherever it has none."""
        fresh = clone(self.estimator)
        unseeded = [k for k, v in fresh.get_params().items() if k.endswith("random_state") and v is None]
        fresh.set_params(**dict.fromkeys(unseeded, self.arguments.seed))
        return fresh

    def _features(self, part: Observations, rows: Ints, task: Ints) -> tuple[Any, Any]:
        """Encode the training rows, which come first, and the others. The task is a further category."""
        first, n_tasks = _step(self.estimator, 0)[1], len(part.tasks)
        options = first.get_params(deep=False) if hasattr(first, "get_params") else {}
        is_native = any(options.get(name) is not None for name in _NATIVE_CATEGORIES)
        is_native &= options.get("enable_categorical") is not False
        with quiet():  # `compare` has told what there is to tell of the columns.
            schema, X = part.learn_schema(), take_rows(part.X, rows)
            if (is_native or isinstance(first, ColumnTransformer)) and not sparse.issparse(X):
                used = [name for name in schema.columns if name not in schema.left_out]
                name = next(name for k in range(len(used) + 1) if (name := "task" + "_" * k) not in used)
                columns = schema.values(training_cells(schema, X), used) | {name: task}
                X = _table(columns, schema.levels | {name: tuple(map(str, part.tasks))})
            else:
                X = schema.encode(X, task=(part.tasks, task))[0]
                if n_tasks > 1:  # A new task is the average one, as a new level is.
                    shares = np.bincount(part.task, part.weight) / part.weight.sum()
                    codes = sparse.vstack([sparse.eye_array(n_tasks), shares[None]], "csr")[task]
                    X = sparse.hstack([X, codes], "csr") if sparse.issparse(X) else np.c_[X, codes.toarray()]
        if sparse.issparse(X):  # Many estimators refuse wider indices.
            X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
        return X[: len(part.row)], X[len(part.row) :]


def _step(estimator: Any, end: int) -> tuple[str, Any]:
    """Return the first or the last step within pipelines and searches, after the prefix of its arguments."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[end]
        prefix, step = _step(step, end)
        return f"{name}__{prefix}", step
    is_search = hasattr(estimator, "refit") and hasattr(estimator, "estimator")
    return _step(estimator.estimator, end) if is_search else ("", estimator)


def _table(columns: dict[str, Any], levels: dict[str, tuple[str, ...]]) -> Any:
    """Make a data frame with categorical columns, in which empty cells and new levels are one more level."""
    table = {}
    library = import_module("pandas" if util.find_spec("pandas") else "polars")
    for name, values in columns.items():
        if name in levels:
            words = list(dict.fromkeys(spelt := [*levels[name], "(unknown)"]))
            cells = np.array(spelt)[np.nan_to_num(values, nan=-1).astype(np.intp)]
            kind = getattr(library, "CategoricalDtype", None) or library.Enum
            values = library.Series(cells, dtype=kind(words))
        table[name] = values
    return library.DataFrame(table)


def _task_means(part: Observations) -> Floats:
    """Return each task's mean outcome, with one average row added to it, and then the mean of all."""
    y = np.eye(len(part.classes))[part.y[:, 0].astype(np.intp)] if part.classes else part.y[:, :1]
    y, weight = y * (not part.family.is_censored), part.weight / part.weight.mean()
    sums = np.tile(np.average(y, 0, weight), (len(part.tasks) + 1, 1))
    np.add.at(sums, part.task, weight[:, None] * y)
    return np.asarray(sums / (np.bincount(part.task, weight, len(sums)) + 1)[:, None])


def _linked(family: Family, mean: Floats) -> Floats:
    """Return the linear predictors that give these means, or refuse means that the outcome cannot have."""
    if family.has_classes or family.has_trials:  # Certainty gets a finite error, as in scikit-learn.
        mean = np.where(abs(mean - 0.5) <= 0.5 + 1e-9, mean.clip(1e-15, 1 - 1e-15), mean)
    with np.errstate(all="ignore"):
        eta = _LINKS[family.stored.link](mean[:, 1:] if family.outcome == "binary" else mean)
    if not (is_finite := np.isfinite(eta).all(axis=1)).all():
        raise InputError(
            f"It predicted {mean[is_finite.argmin(), -1]:.3g}, for which the family {family.name!r} has no"
            " finite error. Use an estimator with a loss for such an outcome."
        )
    return eta
