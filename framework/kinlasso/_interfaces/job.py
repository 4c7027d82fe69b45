"""Everything that strategies, stages, selectors and tuners are given for one fit."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.inputs import Inputs
from kinlasso._interfaces.mechanism import Learner
from kinlasso._interfaces.scoring.scorer import Scorer
from kinlasso._interfaces.setup import Setup, largest_lambdas
from kinlasso._interfaces.term import Basis


class Rescaling(NamedTuple):
    """How each task of the data differs in scale from the typical one. Both are 1 for most tasks."""

    effects: Floats
    """The size of the task's coefficients."""
    noise: Floats
    """The deviation of its noise."""

    @property
    def typical(self) -> Bools:
        """The tasks that are rescaled least, whose units are those of the pooled model."""
        distance = abs(np.log(self)).max(axis=0)
        return np.asarray(distance == distance.min())


@dataclass(frozen=True, eq=False)
class Job:
    """The data and the user's choices for one fit. Tasks are numbers here, and features are standardised.

    Parameters
    ----------
    scorer : Scorer
        The data with its folds. A tuner calls `scorer.score(candidates, tasks)`.
    setup : Setup
        The loss, the penalty and the solvers.
    targets : array of int
        The tasks that need a model, in rising order.
    pool : array of int
        The tasks that lend their rows, in rising order. Targets that the user has named are among them.
    fixed : mapping from str to float, optional
        The hyperparameters that the user has set.
    pretrained : array of shape (outputs, features), optional
        Coefficients that stand in for the pooled stage.
    choose_sources : bool, default False
        Whether the user has named targets, and so allows a strategy to leave other tasks out of the pool.
    one_se : bool, default False
        Whether to take the largest λ within one standard error of the best.
    random_state : int, default 0
        The seed of anything random.
    names : mapping from str to str, optional
        What the user called the strategy, the penalty, the loss and the criterion; "auto" if left open.
    stages : tuple of Stage, optional
        The stages that have been tuned so far, on which the next one builds.
    pools : sequence of (array of int, float), optional
        The pools that a stage could not choose among, each with its share. The first is `pool`. The search
        fits the strategy to each, with this field reduced to that one, and averages the models.
    max_features : int or "all", optional
        The most input columns that the models may use. The wrapper `Projected` enforces it for any strategy.
    columns, partners : array of shape (features,), optional
        The input column from which each feature comes, and a pair's second column or else the same one. By
        default each feature is its own.
    inputs : Inputs, optional
        The input columns, if the strategy may add features of them.
    added : tuple of forms, optional
        What `widened` has added. Each form is one of the last feature groups.
    units : array of shape (observations,), optional
        A label for observations whose errors are correlated: a group's rows, or one row's outcomes.
    weights_count : bool, default True
        Whether a weight stands for that many rows or trials, unlike a sampling weight.
    in_study : bool, default False
        Whether the tuner judges each candidate alone, as an Optuna study does.
    rescaling : Rescaling, optional
        What `rescaled` has divided each task's coefficients and noise by.
    lenders : array of shape (models, outputs, features), optional
        The coefficients of several pretrained models, if the user has given a list.
    lender : Stage, optional
        Once `lenders` are blended, `pretrained` is their blend on all rows. This stage then
        learns the blend as `pooled` from any rows, such as a fold's.
    linearised : bool, default False
        Whether the rows are a quadratic approximation to another family, as in a fit to summaries. Each
        task's features are then multiplied by the root of its curvature, so their spread tells no units.
    from_moments : bool, default False
        Whether the rows only stand in for summaries, whose moments they share. The `units` are then folds.
    fixed_by_group : sequence of (mapping, array of int), optional
        The user's hyperparameters for each group of targets. The search fits one group at a time.
    with_folds : bool, default False
        Whether a fit that is cross-validated must come with its `folds`.
    has_rivals : bool, default False
        Whether the strategy is a member of an average, whose candidates must all be scored alike.
    """

    scorer: Scorer
    setup: Setup
    targets: Ints
    pool: Ints
    fixed: Params = field(default_factory=dict)
    pretrained: Floats | None = None
    choose_sources: bool = False
    one_se: bool = False
    random_state: int = 0
    names: Mapping[str, str] = field(default_factory=dict)
    _: KW_ONLY
    stages: tuple[Learner, ...] = ()
    pools: Sequence[tuple[Ints, float]] = ()
    max_features: int | str | None = None
    columns: Ints | None = None
    partners: Ints | None = None
    inputs: Inputs | None = None
    added: tuple[Basis, ...] = ()
    units: Ints | None = None
    weights_count: bool = True
    in_study: bool = False
    rescaling: Rescaling | None = None
    lenders: Floats | None = None
    lender: Learner | None = None
    linearised: bool = False
    from_moments: bool = False
    fixed_by_group: Sequence[tuple[Params, Ints]] = ()
    with_folds: bool = False
    has_rivals: bool = False

    @property
    def data(self) -> Tasks:
        """All rows of the fit."""
        return self.scorer.data

    @property
    def wants_one_model(self) -> bool:
        """Whether the user asks for one solution of the stated problem: by a fixed λ, `one_se` or a study."""
        return (
            self.in_study or self.one_se or not self.fixed.keys().isdisjoint({"lambda_task", "lambda_pool"})
        )

    def lambda_max(self, tasks: Ints) -> Floats:
        """Return the least λ at which each of some tasks has no coefficient, before any mechanism."""
        return self.data.cached(largest_lambdas, self.setup, tasks, False)

    def columns_of(self, features: Ints) -> Ints:
        """Return the two input columns of each of some features, which differ only for a pair."""
        first = features if self.columns is None else self.columns[features]
        return np.column_stack([first, first if self.partners is None else self.partners[features]])

    def widened(self, bases: Sequence[Basis]) -> Self:
        """Return the job on the same folds, with the features of some forms of its `inputs` after the others.

        They are not standardised, and each form is a feature group. A strategy calls this in `prepare`. The
        model keeps the forms that have a coefficient.
        """
        assert self.inputs is not None
        data, features, widths = self.data, self.inputs.features(bases), [len(one.names) for one in bases]
        if self.rescaling is not None:
            features = features * np.divide(*self.rescaling)[data.task, None]
        X = np.pad(data.X, [(0, 0), (0, sum(widths))])
        X[data.rows, data.n_features :] = features
        groups = np.r_[data.groups, data.n_features + np.cumsum(widths)]
        names = (*data.group_names, *(":".join(one.columns) for one in bases))
        ends = [[self.inputs.names.index(one.columns[k]) for k in (0, -1)] for one in bases]
        columns, partners = np.r_[self.columns_of(np.arange(data.n_features)), np.repeat(ends, widths, 0)].T

        def padded(array: Any, value: float = 0) -> Any:
            if array is None:
                return None
            return np.concatenate([array, np.full((*array.shape[:-1], sum(widths)), value, array.dtype)], -1)

        weights, forced = padded(self.setup.penalty_weights, 1), padded(self.setup.forced)
        return self.changed(
            scorer=self.scorer.mapped(lambda part: replace(part, X=X, groups=groups, group_names=names)),
            setup=replace(self.setup, penalty_weights=weights, forced=forced),
            pretrained=padded(self.pretrained),
            lenders=padded(self.lenders),
            columns=columns,
            partners=partners,
            added=(*self.added, *bases),
        )

    def rescaled(self, effects: Floats, noise: Floats) -> Self:
        """Return the job on the same folds with the tasks on one scale. The search converts the model back.

        `effects` and `noise` are each task's coefficients and noise in the user's data, as multiples of the
        typical task's, so they replace any earlier rescaling. The task's y is divided by `noise`, and its
        features are multiplied by `effects / noise`.
        """
        before = self.rescaling or Rescaling(np.ones(len(noise)), np.ones(len(noise)))
        if np.array_equal(before, (effects, noise)):
            return self
        y_factor = before.noise / noise
        scorer = self.scorer.rescaled(y_factor * effects / before.effects, y_factor)
        bounds = self.setup.bounds
        if bounds is not None:
            bounds = bounds * (before.effects / effects)[:, None]
        rescaling = Rescaling(effects, noise) if np.ptp([effects, noise]) or noise[0] != 1 else None
        return self.changed(
            scorer=scorer, setup=self.setup._bounding(scorer.data, bounds), rescaling=rescaling
        )

    def changed(self, **values: Any) -> Self:
        """Return a copy with other values in some fields. It shares the folds and their cached results."""
        return replace(self, **values)
