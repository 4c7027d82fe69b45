"""The family interface: all that is known of a kind of outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError, counted
from kinlasso._interfaces.column import OutcomeColumn
from kinlasso._interfaces.likelihood import Likelihood
from kinlasso._interfaces.link import USUAL_LINKS, Outcome, StoredFamily
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.measures import Measures
from kinlasso._interfaces.penalty import Penalty
from kinlasso._interfaces.recalibration import Recalibrator
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.rounds import Rounds
from kinlasso._interfaces.traits import traits, within


@dataclass(frozen=True, eq=False)
class Family:
    """A kind of outcome, with the loss that fits it.

    The defaults describe one number for each row. To write a family, subclass the nearest one in
    `kinlasso_plugins.families`. A loss alone gets the built-in family for the outcome that it declares.

    Wherever a method takes `y`, it has a row for each observation, in the form that `read` gives. A class is
    its index among the classes.

    Parameters
    ----------
    loss : Loss
        The loss. Its traits give the link, the domain of y and the measure of error.

    Attributes
    ----------
    outcome : str
        The form of y, as `StoredFamily` lists them. Where this family is not installed, the built-in one for
        that outcome evaluates its models.
    has_classes : bool
        Whether y holds labels, so that the family is for `TransferClassifier`.
    has_trials : bool
        Whether a row's weight is its number of trials, which are held out together.
    is_censored : bool
        Whether the columns of y make one outcome, a time and its event, and not one for each task.
    ratio : str or None
        The name of exp(coefficient), such as "odds ratio", if that has a meaning.
    usual_scale : str
        What a coefficient changes under the usual link, such as "the log odds".
    separation : str
        What features do if their estimates are infinite, such as "separate the classes of some rows".
    """

    outcome: ClassVar[Outcome] = "real"
    has_classes: ClassVar[bool] = False
    has_trials: ClassVar[bool] = False
    is_censored: ClassVar[bool] = False
    ratio: ClassVar[str | None] = None
    usual_scale: ClassVar[str] = "y"
    separation: ClassVar[str] = ""

    loss: Loss

    @property
    def name(self) -> str:
        """The registered name, whatever the values of the loss's fields, or else the loss's type's name."""
        kind = type(self.loss)
        families = (e for e in registry().entries("family") if type(e.value) is type(self))
        names = [entry.name for entry in families if type(entry.value.loss) is kind]
        names += [entry.name for entry in registry().entries("loss") if type(entry.value) is kind]
        return names[0] if names else kind.__name__

    @property
    def stored(self) -> StoredFamily:
        """What a model keeps of this family."""
        kind = traits(self.loss)
        is_usual = (kind.outcome, kind.error) in (("real", "squared"), ("count", "poisson"))
        power = float(self.loss.power) if kind.error == "tweedie" else 2.0 if kind.error == "gamma" else 1.0
        link, error = kind.link or USUAL_LINKS[self.outcome], None if is_usual else kind.error
        return StoredFamily(self.name, self.outcome, link, error, power, kind.efron_ties)

    @property
    def scale(self) -> str:
        """What a coefficient changes, under the loss's own link."""
        return self.usual_scale if self.stored.has_usual_link else f"the {self.stored.link} of the mean"

    @property
    def has_baseline(self) -> bool:
        """Whether each task has a `baseline`, which takes the place of its intercept."""
        return traits(self.loss).has_baseline

    @property
    def in_units_of_y(self) -> bool:
        """Whether the linear predictor has the units of y, so that y may be rescaled."""
        return traits(self.loss).in_units_of_y

    @property
    def measures(self) -> Measures:
        """The facet by which `evaluate` and `compare` judge predictions. By default they are refused."""
        raise InputError(f"The family {self.name!r} has no measures, so its predictions cannot be judged.")

    @property
    def recalibration(self) -> Recalibrator | None:
        """The facet that adapts a task to new rows, or None if `recalibrate` must refuse the family."""
        return None

    @property
    def rounds(self) -> Rounds | None:
        """The facet by which a loss other than least squares is fitted from moments, if it can be."""
        return None

    def with_loss(self, loss: Loss) -> Self:
        """Change the loss, as when `params` sets one of its fields.

        Parameters
        ----------
        loss : Loss
            A loss for the same outcome.

        Returns
        -------
        Family
            A copy with that loss.
        """
        return replace(self, loss=loss)

    # Reading y

    def read(self, columns: Sequence[OutcomeColumn], new_rows: bool) -> Floats:
        """Turn the columns of y into numbers. The framework reads classes itself.

        Parameters
        ----------
        columns : sequence of OutcomeColumn
            The columns.
        new_rows : bool
            Whether a fitted model is to be judged on these rows, which may then be all alike.

        Returns
        -------
        ndarray of shape (n_rows, n_outcomes, n_columns)
            The outcomes, with NaN for what was not observed. Each outcome of several is a task.
        """
        return np.column_stack([column.numbers() for column in columns])[:, :, None]

    def find_events(
        self, columns: Sequence[OutcomeColumn], labels: Sequence[str], new_rows: bool
    ) -> tuple[int, Floats]:
        """Apply `event_value` to a censored y.

        Parameters
        ----------
        columns : sequence of OutcomeColumn
            The columns of y, or the status alone.
        labels : sequence of str
            The values that mean an event.
        new_rows : bool
            Whether a fitted model is to be judged on these rows, which may then have no event.

        Returns
        -------
        status : int
            The position of the column that tells of the events.
        event : ndarray of shape (n_rows,)
            1 for an event, 0 if censored, and NaN if the status is empty.
        """
        raise InputError("event_value is for two classes or for survival, but y is neither here.")

    def refuse_mistakes(self, columns: Sequence[OutcomeColumn], features: Sequence[OutcomeColumn]) -> None:
        """Raise an `InputError` if a table was evidently meant for another family.

        Parameters
        ----------
        columns, features : sequence of OutcomeColumn
            The columns of y that `as_is` does not name and, if y is one named column, those of X.
        """

    def check(self, y: Floats, rows: Ints) -> None:
        """Raise an `InputError` unless the loss can be fitted to these outcomes.

        Parameters
        ----------
        y : ndarray of shape (n_observations, n_columns)
            The outcomes.
        rows : ndarray of shape (n_observations,)
            Their rows in the user's table.
        """
        domain = traits(self.loss).domain
        if domain is not None and len(outside := np.flatnonzero(~within(domain, y[:, 0]))):
            first = outside[rows[outside].argmin()]
            raise InputError(
                f"The loss {type(self.loss).__name__} needs y to be {domain}, but row {rows[first]} (counting"
                f" from 0) has {y[first, 0]:g}. In all, {counted(len(outside), 'value')} cannot be fitted."
            )

    def order_classes(self, classes: Sequence[Any], declared: Sequence[int]) -> Sequence[int]:
        """Choose the order of the classes.

        Parameters
        ----------
        classes : sequence
            The labels, sorted.
        declared : sequence of int
            Their indices in the order of an ordered Categorical or an Enum, or nothing if y is neither.

        Returns
        -------
        sequence of int
            Their indices in the model's order. By default they stay sorted.
        """
        return range(len(classes))

    def for_classes(self, n_classes: int) -> "Family | None":
        """Choose the family that fits a y of labels.

        Parameters
        ----------
        n_classes : int
            The number of distinct labels.

        Returns
        -------
        Family or None
            This family, or its counterpart for that many classes. None means that it takes no labels.
        """
        return self if self.has_classes else None

    # Fitting

    def n_outputs(self, n_classes: int) -> int:
        """Count the linear predictors of an observation.

        Parameters
        ----------
        n_classes : int
            The number of classes, or 0.

        Returns
        -------
        int
            One, unless each class has its own.
        """
        return 1

    def for_loss(self, y: Floats, n_classes: int) -> Floats:
        """Bring outcomes to the form of `Tasks.y`.

        Parameters
        ----------
        y : ndarray of shape (n_observations, n_columns)
            The outcomes.
        n_classes : int
            The number of classes, or 0.

        Returns
        -------
        ndarray
            The outcomes as the loss takes them.
        """
        return y

    def with_finite_intercepts(self, data: Tasks) -> Tasks:
        """Smooth the outcomes of any task whose intercept or baseline would be infinite.

        Parameters
        ----------
        data : Tasks
            The observations to be fitted.

        Returns
        -------
        Tasks
            The observations, with other y in such tasks.
        """
        return data

    def clipping(self, y: Floats, weight: Floats) -> tuple[float, float]:
        """Say how to move far outliers in, for a loss whose gradient may not depend on how far they are.

        The fit clips y at a multiple of the spread from the centre, and widens that for any observation whose
        gradient it changes. So the solution is that of the true y.

        Parameters
        ----------
        y, weight : ndarray of shape (n_observations,)
            One task's outcomes less their offsets, and their weights.

        Returns
        -------
        centre, spread : float
            By default the spread is infinite, and nothing is clipped.
        """
        return 0.0, np.inf

    def events(self, y: Floats) -> Bools | None:
        """Find the observations with an event, or in the second of two classes.

        Parameters
        ----------
        y : ndarray of shape (n_observations, n_columns)
            The outcomes.

        Returns
        -------
        ndarray of shape (n_observations,) or None
            A mask of them, or None if the outcome has no such thing.
        """
        return None

    def strata(self, y: Floats, unit: Ints) -> Ints:
        """Divide the rows into strata, which the folds share evenly.

        Parameters
        ----------
        y : ndarray of shape (n_observations, n_columns)
            The outcomes.
        unit : ndarray of shape (n_observations,)
            The number, from 0 up, of each observation's row or group, which no fold divides.

        Returns
        -------
        ndarray of shape (n_units,)
            Each unit's stratum. By default it is the class of its first observation, if there are classes.
        """
        first = np.unique(unit, return_index=True)[1]
        return y[first, 0].astype(np.intp) if self.has_classes else np.zeros_like(first)

    # The fitted model

    def baseline(self, y: Floats, eta: Floats, weight: Floats) -> Floats:
        """Estimate what the loss has profiled out. A family with `has_baseline` needs this method.

        Parameters
        ----------
        y : ndarray of shape (n_observations, n_columns)
            The outcomes of one task or of all, in the form of `Tasks.y` but in any order.
        eta, weight : ndarray of shape (n_observations,)
            The linear predictors with the offset, and the weights.

        Returns
        -------
        ndarray
            An entry of `Baselines`.
        """
        raise NotImplementedError

    def fix_shifts(
        self, coef: Floats, intercept: Floats, penalty: Penalty, unpenalised: Ints
    ) -> tuple[Floats, Floats]:
        """Fix by convention the shifts that neither the loss nor the penalty can see.

        Parameters
        ----------
        coef : ndarray of shape (..., n_outputs, n_features)
            The coefficients, in the data's units.
        intercept : ndarray of shape (..., n_outputs)
            The intercepts.
        penalty : Penalty
            The fit's penalty, within `NonNegative` if it was constrained.
        unpenalised : ndarray of int
            The features of weight 0.

        Returns
        -------
        coef, intercept : ndarray
            The same model. By default, only the intercepts that a baseline absorbs change, to 0.
        """
        return coef, np.zeros_like(intercept) if self.has_baseline else intercept

    def contrasts(self, y: Floats, bounds: Ints) -> Matrix | None:
        """Describe the changes of the linear predictor along which no row's loss rises, to test separation.

        Parameters
        ----------
        y, bounds : ndarray
            As in `Tasks`.

        Returns
        -------
        sparse array or None
            C, such that those changes e have C·e ≥ 0. It has a column for each output and observation, and
            then any for the baselines' parameters. None means that estimates are always finite.
        """
        return None

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        """Make one task's likelihood for `effects`, or raise an `InputError` that says why there is none.

        Parameters
        ----------
        y, weight, offset : ndarray
            As in `Likelihood`.
        counts : bool
            Whether a weight stands for that many rows.

        Returns
        -------
        Likelihood
            The likelihood.
        """
        raise InputError(
            "Effects are for the Gaussian, logistic, binomial, Poisson and Cox families, not for"
            f" {self.name!r}. The Gaussian family's intervals allow for unequal noise, though not for gross"
            " outliers."
        )
