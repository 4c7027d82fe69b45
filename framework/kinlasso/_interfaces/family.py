"""The family interface: all that is known of a kind of outcome."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import r2_score

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError, counted, first_few
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.intervals import Intervals
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.likelihood import Likelihood
from kinlasso._interfaces.link import USUAL_LINKS, Outcome, StoredFamily
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.measures import Measures, Recalibrator
from kinlasso._interfaces.parameters import with_values
from kinlasso._interfaces.penalty import Penalty
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.rounds import Rounds
from kinlasso._interfaces.traits import traits, within


class OutcomeColumn(ABC):
    """A column of y, or a feature that may belong to y, from any kind of table or array.

    Its `name` is its position if it has no other, and its `title` is what a message calls it.
    """

    name: str | int | float
    title: str

    @abstractmethod
    def numbers(self) -> Floats:
        """Return the numbers, with NaN for an empty cell and durations in days. Text is refused."""

    @property
    @abstractmethod
    def is_text(self) -> bool:
        """Whether some cell holds something other than a number."""

    @property
    @abstractmethod
    def words(self) -> list[str]:
        """The distinct values of the cells that are not empty, as sorted text."""

    @property
    def listed(self) -> str:
        """The first few `words`, for a message."""
        return first_few(map(repr, self.words) if self.is_text else self.words)

    @property
    @abstractmethod
    def filled(self) -> Bools:
        """Which cells are not empty."""

    @abstractmethod
    def matches(self, label: str) -> Bools:
        """Mark the cells that hold a value, in any spelling."""

    def refuse(self, wrong: Bools, fault: str, advice: str = "") -> None:
        """If any row is `wrong`, raise an `InputError` that names the first one and its number."""
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"{fault}: row {row} (counting from 0) has {self.numbers()[row]:g}. {advice}".rstrip()
            )


@dataclass(frozen=True, eq=False)
class Family:
    """A kind of outcome, with the loss that fits it.

    The defaults describe one number for each row. To write a family, subclass the nearest one in
    `kinlasso_plugins.families`. A loss alone gets the built-in family for the outcome that it declares.

    Wherever a method takes `y`, it has a row for each observation, in the form that `read` gives. A class is
    its index among the classes.

    Attributes
    ----------
    outcome : str
        The form of y: one that `declare` lists, or "proportion". Where this family is not installed, the
        built-in one for that outcome evaluates its models.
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
        """The registered name, whatever the values of the loss's fields, or else the name of its type."""
        kind = type(self.loss)
        if not (families := [e for e in registry().entries("family") if type(e.value) is type(self)]):
            return type(self).__name__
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
        has_own_reading = type(self).read not in [type(e.value).read for e in registry().built_ins("family")]
        return StoredFamily(self.name, self.outcome, link, error, power, kind.efron_ties, has_own_reading)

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
    def unknown_fields(self) -> tuple[str, ...]:
        """The fields of the loss that have no meaningful value until `learn` gives them one."""
        return ()

    @property
    def measures(self) -> Measures:
        """How `evaluate` and `compare` judge predictions. By default they refuse the family."""
        raise InputError(f"The family {self.name!r} has no measures, so its predictions cannot be judged.")

    @property
    def recalibration(self) -> Recalibrator | None:
        """The function that adapts a task to new rows, or None if `recalibrate` must refuse the family."""
        return None

    @property
    def intervals(self) -> Intervals | None:
        """How held-out errors become prediction intervals, or None if the outcome has none."""
        return None

    @property
    def rounds(self) -> Rounds | None:
        """How a loss other than least squares is fitted from moments, or None if it cannot be."""
        return None

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Give the loss those of its fields that `params` fixes for all tasks."""
        shared: Any = {name: value for name, value in params.items() if isinstance(value, Real)}
        return self.with_loss(with_values(self.loss, shared))

    def with_loss(self, loss: Loss) -> Self:
        """Return a copy with another loss for the same outcome."""
        return replace(self, loss=loss)

    # Reading y

    def read(self, columns: Sequence[OutcomeColumn], new_rows: bool) -> Floats:
        """Return y as rows × outcomes × columns, with NaN if not observed. Several outcomes are tasks.

        A fitted model is judged on `new_rows`, which may be all alike. The framework reads classes itself.
        """
        return np.column_stack([column.numbers() for column in columns])[:, :, None]

    def find_events(
        self, columns: Sequence[OutcomeColumn], labels: Sequence[str], new_rows: bool
    ) -> tuple[int, Floats]:
        """Return the position of a censored y's status, and 1 where it is in `labels`, or else 0 or NaN."""
        raise InputError("event_value is for two classes or for survival, but y is neither here.")

    def refuse_mistakes(self, columns: Sequence[OutcomeColumn], features: Sequence[OutcomeColumn]) -> None:
        """Raise an `InputError` if a table was evidently meant for another family.

        The columns are those that `as_is` does not name. There are `features` only if y is one named column.
        """

    def check(self, y: Floats, rows: Ints) -> None:
        """Raise an `InputError` unless the loss can be fitted to y. `rows` are its rows in the table."""
        domain = traits(self.loss).domain
        if domain is not None and len(outside := np.flatnonzero(~within(domain, y[:, 0]))):
            first = outside[rows[outside].argmin()]
            raise InputError(
                f"The loss {type(self.loss).__name__} needs y to be {domain}, but row {rows[first]} (counting"
                f" from 0) has {y[first, 0]:g}. In all, {counted(len(outside), 'value')} cannot be fitted."
            )

    def order_classes(self, classes: Sequence[Any], declared: Sequence[int]) -> Sequence[int]:
        """Order the indices of the sorted classes. `declared` is the order that y's type gives, if any."""
        return range(len(classes))

    def for_classes(self, n_classes: int) -> "Family | None":
        """Return the family that fits a y of so many labels, or None if this one takes no labels."""
        return self if self.has_classes else None

    # Fitting

    def learn(self, job: Job) -> Params:
        """Estimate fields of the loss before the search, so that all candidates are judged by one loss.

        The user's `params` override the result, and `job.setup.loss` has them already.
        """
        return {}

    def n_outputs(self, n_classes: int) -> int:
        """Count the linear predictors of an observation. `n_classes` is 0 if there are none."""
        return 1

    def for_loss(self, y: Floats, n_classes: int) -> Floats:
        """Bring outcomes to the form of `Tasks.y`."""
        return y

    def with_finite_intercepts(self, data: Tasks) -> Tasks:
        """Smooth the outcomes of any task whose intercept would be infinite."""
        return data

    def clipping(self, y: Floats, weight: Floats) -> tuple[float, float]:
        """Return the centre and the spread of one task's y less its offset, by which to move outliers in.

        This is for a loss whose gradient may not depend on how far out they are. The fit widens the clipping
        wherever it changes a gradient, so the solution is that of the true y.
        """
        return 0.0, np.inf

    def events(self, y: Floats) -> Bools | None:
        """Mark the observations with an event or in the second of two classes. Other outcomes give None."""
        return None

    def strata(self, y: Floats, unit: Ints) -> Ints:
        """Return the strata that the folds share evenly, one for each row or group that `unit` numbers."""
        first = np.unique(unit, return_index=True)[1]
        return y[first, 0].astype(np.intp) if self.has_classes else np.zeros_like(first)

    # The fitted model

    def score(self, y: Floats, predicted: Floats, weight: Floats) -> float:
        """Return the regressor's `score` of one uncensored outcome, which by default is R²."""
        return float(r2_score(y, predicted, sample_weight=weight))

    def baseline(self, y: Floats, eta: Floats, weight: Floats) -> Floats:
        """Estimate an entry of `Baselines`, if `has_baseline`. y is as in `Tasks`, but in any order."""
        raise NotImplementedError

    def fix_shifts(
        self, coef: Floats, intercept: Floats, penalty: Penalty, unpenalised: Ints
    ) -> tuple[Floats, Floats]:
        """Fix by convention the shifts that neither the loss nor the penalty can see.

        `coef`, … × outputs × features, is in the data's units, and `unpenalised` lists the features of weight
        0. A constrained fit has its penalty within `NonNegative`.
        """
        return coef, np.zeros_like(intercept) if self.has_baseline else intercept

    def contrasts(self, y: Floats, bounds: Ints) -> Matrix | None:
        """Return C, such that no row's loss rises along a change e of the predictors if C·e ≥ 0.

        The test for separation uses it, and None means that estimates are always finite. The arguments are as
        in `Tasks`. C has a column for each output and observation, and then any for the baselines.
        """
        return None

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        """Make one task's likelihood for `effects`, or raise an `InputError` that says why there is none."""
        raise InputError(
            "Effects are for the Gaussian, logistic, binomial, Poisson, negative binomial and Cox families,"
            f" not for {self.name!r}. The Gaussian family's intervals allow for unequal noise, though not for"
            " gross outliers."
        )
