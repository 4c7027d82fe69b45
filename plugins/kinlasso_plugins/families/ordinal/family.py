"""The family of ordered classes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from kinlasso.plugin import Bools, Floats, HeldOut, InputError, Ints, Matrix, Measures
from kinlasso_plugins.families.classes.measures import ClassMeasures
from kinlasso_plugins.families.ordinal.thresholds import likeliest
from kinlasso_plugins.families.uncensored import Uncensored


class Ordinal(Uncensored):
    """Ordered classes, with one linear predictor, and thresholds between the classes for each task.

    Its registered name is "ordinal". The order is that of an ordered Categorical or an Enum, or else that of
    numbers. A positive coefficient makes the later classes more likely.
    """

    outcome = "ordered"
    has_classes = True
    ratio = "odds ratio"
    usual_scale = "the log odds of a later class"
    separation = "put the classes of some rows in perfect order"

    @property
    def measures(self) -> Measures:
        return _OrdinalMeasures(self.stored)

    def order_classes(self, classes: Sequence[Any], declared: Sequence[int]) -> Sequence[int]:
        if len(declared) == len(classes):
            return declared
        return sorted(range(len(classes)), key=lambda k: _as_number(classes[k]))

    def for_loss(self, y: Floats, n_classes: int) -> Floats:
        return np.eye(n_classes)[y[:, 0].astype(np.intp)]

    def baseline(self, y: Floats, eta: Floats, weight: Floats) -> Floats:
        """Of K classes, one that the rows lack gets 1/K of a row, so that it is unlikely but possible."""
        classes = y.shape[1]
        added = np.eye(classes)[~y.any(axis=0)]
        eta = np.r_[eta, np.full(len(added), np.average(eta, weights=weight))]
        return likeliest(np.r_[y, added], eta, np.r_[weight, np.full(len(added), 1 / classes)])

    def contrasts(self, y: Floats, bounds: Ints) -> Matrix:
        """A row must keep below the threshold that is above its class, and above the one below."""
        tasks = [_between_thresholds(y[first:last]) for first, last in pairwise(bounds)]
        return sparse.hstack([sparse.block_diag(blocks) for blocks in zip(*tasks, strict=True)], "csr")


def _as_number(label: Any) -> float:
    try:
        return float(label)
    except ValueError:
        raise InputError(
            f"The family 'ordinal' needs the order of the classes, but y holds text such as {label!r}."
            " Number the classes, or give y as an ordered Categorical or an Enum."
        ) from None


def _between_thresholds(y: Floats) -> tuple[Matrix, Matrix]:
    """Return one task's contrasts, as the columns of its rows and the columns of its thresholds."""
    present = y[:, y.any(axis=0)]
    (below, upper), (above, lower) = np.nonzero(present[:, :-1]), np.nonzero(present[:, 1:])
    rows, thresholds = (sparse.eye_array(count, format="csr") for count in y.shape)
    return sparse.vstack([-rows[below], rows[above]]), sparse.vstack([thresholds[upper], -thresholds[lower]])


class _OrdinalMeasures(ClassMeasures):
    """The measures of several classes, with the AUC and the calibration taken at each threshold."""

    def dichotomies(self, rows: HeldOut) -> dict[str, Bools]:
        place = np.arange(len(rows.classes))
        return {f"{label} or above": place >= k for k, label in enumerate(rows.classes) if k}
