"""The user's `scoring`, applied to out-of-fold predictions."""

import inspect
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from kinlasso._analysis.comparison import OutOfFold
from kinlasso._data.arrays import Floats, Ints, partition
from kinlasso._errors import InputError, nearest, warn_about_data
from kinlasso._input.frames import take_rows
from kinlasso._input.labels import label_array
from kinlasso._input.observations import Observations


class Scoring:
    """A scorer of scikit-learn's, or a metric of y and its predictions, in its natural sign."""

    def __init__(self, given: Any, seen: Observations, n_folds: int) -> None:
        if isinstance(given, str) and given not in get_scorer_names():
            raise InputError(f"scikit-learn has no scoring {given!r}.{nearest(given, get_scorer_names())}")
        if not (isinstance(given, str) or callable(given)):
            raise InputError(
                f"scoring must be a function, or the name of a scikit-learn scorer, not {given!r}."
            )
        if n_folds < 2:
            raise InputError("scoring needs at least two splits, from which it gets its standard error.")
        self._function, self._seen = get_scorer(given) if isinstance(given, str) else given, seen
        needed = [
            one for one in inspect.signature(self._function).parameters.values() if one.default is one.empty
        ]
        self._is_scorer = sum(one.kind <= one.POSITIONAL_OR_KEYWORD for one in needed) > 2
        if seen.family.is_censored and not self._is_scorer:
            raise InputError("For survival, scoring must say which way is better. Wrap it in make_scorer.")
        self._sign = getattr(self._function, "_sign", 1)
        named = getattr(given, "_score_func", getattr(given, "func", given))
        title = given if isinstance(given, str) else getattr(named, "__name__", "score")
        self.title = title.removeprefix("neg_" * (self._sign < 0)).replace("<lambda>", "score")

    def by_fold(self, own: OutOfFold, weight: Floats) -> Floats:
        """Score each fold. Several outcomes are scored one by one, and averaged."""
        (y, predicted), rows = self._pair(own), own.rows
        parts = partition(rows.stratum if self._seen.layout == "wide" else rows.fold)
        scores = np.array([self._score(y[k], predicted[k], weight[k], own.position[k], own) for k in parts])
        fold = rows.fold[[part[0] for part in parts]]
        if not np.isfinite(scores).all():
            raise InputError(
                f"{self.title} is undefined in fold {fold[np.isfinite(scores).argmin()]}. Use fewer folds."
            )
        return np.asarray(np.bincount(fold, scores) / np.bincount(fold))

    def higher_is_better(self, own: OutOfFold) -> bool:
        """Follow a scorer's word. For a metric, see how it ranks nearly right and shuffled predictions."""
        if not self._is_scorer:
            if not abs(gain := self._gain(own)) > 0:
                raise InputError(f"It is unclear which way {self.title} is better. Wrap it in make_scorer.")
            return gain > 0
        with suppress(InputError):
            if not self._seen.family.is_censored and self._sign * self._gain(own) < 0:
                warn_about_data(
                    f"{self.title} ranks shuffled predictions above nearly right ones, so the ranking may be"
                    " upside down. A scorer must rise as they improve: check its sign, or greater_is_better."
                )
        return bool(self._sign > 0)

    def _gain(self, own: OutOfFold) -> float:
        """Return the score of nearly right predictions, less that of shuffled ones."""
        y, predicted = self._pair(own)
        truth = y[:, None] == self._classes(own) if predicted.ndim > 1 else y
        tried = 0.999 * truth + 0.001 * predicted, np.random.default_rng(0).permutation(predicted)
        good, bad = (self._score(y, one, np.ones(len(y)), own.position, own) for one in tried)
        return good - bad

    def _classes(self, own: OutOfFold) -> Any:
        return np.arange(2) if own.rows.event is not None else np.sort(label_array(own.rows.classes))

    def _pair(self, own: OutOfFold) -> tuple[Any, Floats]:
        """Return y and its predictions as scikit-learn has them. Of two classes, the event is 1."""
        rows, predicted = own.rows, own.measures.predictions(own.rows)
        if not rows.classes:
            return rows.y if self._seen.family.is_censored else rows.y[:, 0], predicted
        y = (labels := label_array(rows.classes))[rows.y[:, 0].astype(np.intp)]
        if rows.event is not None:
            return (y == rows.event).astype(np.intp), predicted
        return y, predicted[:, np.argsort(labels)]

    def _score(self, y: Any, predicted: Floats, weight: Floats, position: Ints, own: OutOfFold) -> float:
        given = {"sample_weight": weight} if np.ptp(weight) else {}
        try:
            if not self._is_scorer:
                return float(self._function(y, predicted, **given))
            X, model = take_rows(self._seen.X, position), _Classified() if own.rows.classes else _Regressed()
            model.X, model.predicted, model.classes_ = X, predicted, self._classes(own)
            return float(self._sign * self._function(model, X, y, **given))
        except (ValueError, TypeError, AttributeError) as error:
            hint = " A metric gets probabilities; for labels, use make_scorer." * bool(own.rows.classes)
            raise InputError(
                f"scoring failed: {str(error).rstrip('.')}.{'' if self._is_scorer else hint}"
            ) from error


class _Predicted(BaseEstimator):  # type: ignore[misc]
    """Stands in for a fold's model before a scorer, so that stored fits can be scored anew."""

    def _predictions(self, X: Any) -> Floats:
        if X is not self.X:
            raise ValueError("a scorer can have predictions only of the X that it is given.")
        return np.asarray(self.predicted)


class _Regressed(RegressorMixin, _Predicted):  # type: ignore[misc]
    def predict(self, X: Any) -> Floats:
        return self._predictions(X)


class _Classified(ClassifierMixin, _Predicted):  # type: ignore[misc]
    def predict_proba(self, X: Any) -> Floats:
        chance = self._predictions(X)
        return chance if chance.ndim > 1 else np.c_[1 - chance, chance]

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
