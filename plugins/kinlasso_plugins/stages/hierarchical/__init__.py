"""The hierarchical model: shared and task effects, with variances learnt from the marginal likelihood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from kinlasso.plugin import (
    Candidate,
    Fit,
    Floats,
    InputError,
    Job,
    JointStage,
    Knowledge,
    Path,
    Range,
    Recipe,
    Setup,
    Tasks,
    Trial,
    traits,
)
from kinlasso_plugins.penalties import L1
from kinlasso_plugins.stages.hierarchical.evidence import Layout
from kinlasso_plugins.stages.hierarchical.laplace import Solution, solve
from kinlasso_plugins.stages.requirements import require_count, untransformed


@dataclass(frozen=True, eq=False, kw_only=True)
class Hierarchical(JointStage):
    """Fit a dense model w_t = u + v_t, whose shared effects u and task effects v_t have normal priors.

    The priors' variances and each task's noise are learnt by empirical Bayes from the training rows. In each
    of `relevance_rounds`, a hyperparameter, the features' variances move apart. With R = Σ_t min(n_t, p) for
    p features and tasks of n_t rows, the cost grows as R·p·min(R, p), and so linearly with many tasks.

    Parameters
    ----------
    most_work : float, default 1e11
        The largest R·p·min(R, p), times the number of classes, that it takes on. The default is some minutes.

    Examples
    --------
    >>> from kinlasso.plugin import Recipe
    >>> from kinlasso_plugins.stages import Hierarchical
    >>> quick = Recipe("Only for small data.", [Hierarchical(most_work=1e8)], space={"lambda_task": 0})
    """

    most_work: float = 1e11
    _pretrained: Floats | None = field(default=None, repr=False)
    _lender: Any = field(default=None, repr=False)

    _rounds: ClassVar[tuple[int, ...]] = 0, 1, 2
    hyperparameters: ClassVar[Mapping[str, Range | None]] = {"relevance_rounds": Range(_rounds)}
    takes_pretrained: ClassVar[bool] = True

    def prepare(self, job: Job) -> Job:
        if not traits(job.setup.loss).convex:
            raise InputError("The hierarchical model needs a convex loss. Try 'two-stage-average'.")
        if traits(job.setup.loss).piecewise_linear:
            raise InputError("The hierarchical model needs curvature, which the loss of a quantile lacks.")
        if job.setup.relax:
            raise InputError("The hierarchical model selects no features, so there is nothing to relax.")
        if job.one_se:
            raise InputError("The hierarchical model has no path of λ, so one_se has nothing to choose.")
        if job.setup.bounds is not None:
            raise InputError("The hierarchical model cannot keep to bounds. The two-stage strategies can.")
        if not isinstance(job.setup.penalty, L1) or job.setup.nonnegative:
            raise InputError("The hierarchical model has normal priors, and so takes no other penalty.")
        require_count(job, "relevance_rounds", least=0)
        data = job.data
        p = len(np.unique(data.X.indices)) if sparse.issparse(data.X) else data.n_features
        rows = float(np.minimum(np.diff(data.bounds)[job.pool], p).sum())
        work = data.n_outputs * rows * p * min(rows, p)
        # Its matrices are dense, so a sparse X must not make them much larger than itself.
        if work > self.most_work or rows * p > max(self.most_work / 400, 8 * data.X.size):
            raise InputError(
                f"The hierarchical model is dense, and {len(data.y):,} rows × {p:,} features are too many"
                " for it. The strategy 'two-stage-average' has no such limit."
            )
        return untransformed(job)

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        tuned = replace(self, _pretrained=job.pretrained, _lender=job.lender)
        return job.changed(stages=(*untransformed(job).stages, tuned))

    def fit(self, candidate: Candidate, data: Tasks, lambdas: Floats, start: Path | None) -> Path:
        found = self._solution(candidate, data)
        return Path(found.coef[None], found.intercept[None], np.array([found.gap]))

    def report(self, fit: Fit, candidate: Candidate, data: Tasks, coef: Floats) -> Fit:
        found = self._solution(candidate, data)
        prior = found.prior
        params = {
            "relevance_rounds": candidate.params["relevance_rounds"],
            "variance_shared": prior.shared * prior.shared_relevance.mean(),
            "variance_task": np.median(prior.own) * prior.own_relevance.mean(),
            "variance_noise": np.median(prior.noise),
        }
        return fit.changed(
            pooled=found.shared, params=[{k: float(v) for k, v in params.items()}] * len(fit.params)
        )

    def _solution(self, candidate: Candidate, data: Tasks) -> Solution:
        return self._solve(data, candidate.setup, candidate, None)

    def _solve(self, data: Tasks, setup: Setup, candidate: Candidate, layout: Layout | None) -> Solution:
        rounds = int(candidate.params["relevance_rounds"])
        wanted = tuple(sorted({rounds, *self._rounds}))  # The candidates share one run through the rounds.
        lent = self._lender.learn(data, Knowledge(), setup).pooled if self._lender else self._pretrained
        return data.cached(solve, setup, candidate.tasks, lent, wanted, layout)[rounds]


def linear_candidate(job: Job, most_work: float = 1e9) -> Candidate:
    """Describe the model after one round of relevance, whose residuals other methods test, or refuse the job.

    `auto` needs the same solutions anyway.
    """
    recipe = Recipe(stages=[Hierarchical(most_work=most_work)], space={"lambda_task": 0})
    strategy, job = recipe.prepare(job.changed(stages=(), fixed_by_group=()))
    return strategy.candidate(job, {**job.fixed, "relevance_rounds": 1, "lambda_task": 0})
