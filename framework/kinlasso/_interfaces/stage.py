"""The stage interface: what is learnt from some training rows, given what earlier stages have learnt."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from kinlasso._data.arrays import Floats
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hyperparameters import Params, Range, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.mechanism import Knowledge
from kinlasso._interfaces.problem import Path
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.trial import Trial


class Stage(ABC):  # noqa: B024
    """A step that learns something from training rows, for later stages and for mechanisms.

    A stage is a frozen dataclass, and most define only `learn`. It is run again inside every fold, and its
    result is cached by its value and the rows. A stage that tunes itself by cross-validation, as `Pooled`
    does, lists its `candidates`; the search scores them and hands the scores to `select`.

    Attributes
    ----------
    hyperparameters : mapping from str to Range or None
        Where to search for each of its hyperparameters. A field of the same name receives the value. None
        marks one that the user may fix, and that the stage otherwise chooses itself.
    chooses_pool : bool
        Whether `select` decides which tasks lend. Such a stage is tuned once, before the search.
    rescales : bool
        Whether `select` returns `job.rescaled(...)`. Such a stage is also tuned once, before the search.
    transforms_features : bool
        Whether `learn` sets `Knowledge.transform`, so that the stage matters even without a mechanism.
    takes_pretrained : bool
        Whether it uses `job.pretrained`. A recipe without such a stage refuses pretrained coefficients.
    trial : Trial or None
        The scores by which a tuned stage was chosen, if it was.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from kinlasso.plugin import Range, Stage
    >>> @dataclass(frozen=True)
    ... class Threshold(Stage):
    ...     least: float = 0.1
    ...     hyperparameters = {"least": Range((0, 0.1, 0.3))}
    ...
    ...     def learn(self, data, known, setup):
    ...         return known.changed(pooled=known.pooled * (abs(known.pooled) > self.least))
    >>> Threshold().with_params({"least": 0.3, "kappa": 1})
    Threshold(least=0.3)
    """

    hyperparameters: ClassVar[Mapping[str, Range | None]] = {}
    chooses_pool: ClassVar[bool] = False
    rescales: ClassVar[bool] = False
    transforms_features: ClassVar[bool] = False
    takes_pretrained: ClassVar[bool] = False
    trial: Trial | None = None

    @property
    def _precedes_search(self) -> bool:
        return self.chooses_pool or self.rescales

    def learn(self, data: Tasks, known: Knowledge, setup: Setup) -> Knowledge:
        """Learn from some training rows, and return `known.changed(...)` for all tasks of the data.

        The rows are a fold's, where a task may have none, or all rows for the final fit. Tasks that do not
        lend are there too: to leave them out, keep `job.pool` in a field, in `select`. `known` is what the
        earlier stages have learnt from the same rows, in read-only arrays.
        """
        return known

    def prepare(self, job: Job) -> Job:
        """Return the job to go on with, or raise an `InputError` if the stage cannot serve it."""
        return job

    def adapt(self, job: Job, space: Space) -> Space:
        """Adapt the space to search, which has the user's fixed values, to the job's data or settings."""
        return space

    def with_params(self, params: Params) -> Self:
        """Return a copy whose fields have one candidate's values of the hyperparameters."""
        stage: Any = self
        own = {name: params[name] for name in self.hyperparameters if name in params and hasattr(self, name)}
        return replace(stage, **own) if own else self

    def candidates(self, job: Job) -> Sequence[Candidate]:
        """List what the search should cross-validate to tune this stage. `job.stages` are tuned already.

        The candidates are scored on the pool or, if the stage chooses that, on the targets.
        """
        return []

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        """Tune the stage by the trials of its candidates, and return the job with it added to `stages`."""
        return job.changed(stages=(*job.stages, self))

    def report(self, fit: Fit, candidate: Candidate, data: Tasks, coef: Floats) -> Fit:
        """Return `fit.changed(...)` with what users should see of this stage.

        `candidate` is the chosen one, or the heaviest of an average. `coef` has its coefficients on all rows,
        as tasks × outputs × features.
        """
        return fit


class JointStage(Stage):
    """A last stage that is learnt together with the tasks' coefficients, such as GAMTL's links.

    It takes the solver's place: it alternates between its own unknowns and the coefficients.
    """

    @abstractmethod
    def fit(self, candidate: Candidate, data: Tasks, lambdas: Floats, start: Path | None) -> Path:
        """Take the place of `candidate.fit`. Earlier stages and mechanisms are in `candidate.problem`."""

    def refit(self, candidate: Candidate, data: Tasks, step: int) -> Path | None:
        """Make the final fit at the chosen step in another way, as may pay if the objective is not convex.

        It returns a path of length one, or None to follow the path with `fit`.
        """
        return None
