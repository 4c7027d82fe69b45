"""Criteria that fit on some rows and judge by others."""

from collections.abc import Sequence

from kinlasso.plugin import Candidate, Criterion, Floats, Fold, Path, Tasks


class CrossValidation(Criterion):
    """Score by the loss on each fold that `cv` and `groups` describe, with every stage refitted.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso_plugins.criteria import CrossValidation
    >>> model = TransferRegressor(criterion=CrossValidation(), cv=10)
    """

    def score(
        self, candidate: Candidate, fold: Fold, lambdas: Floats, start: Path | None
    ) -> tuple[Floats, Path | None]:
        path = candidate.fit(fold.train, lambdas, start)
        return fold.losses(path, candidate.tasks), path


class HoldOut(CrossValidation):
    """Score by the first split of `cv` alone, which is faster, noisier, and has no standard error.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso_plugins.criteria import HoldOut
    >>> model = TransferRegressor(criterion=HoldOut())
    """

    def folds(self, data: Tasks, splits: Sequence[Fold], direct: bool) -> Sequence[Fold]:
        return splits[:1]
