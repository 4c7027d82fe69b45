"""Criteria that fit on some rows and judge by others."""

from collections.abc import Sequence

from kinlasso.plugin import Candidate, Criterion, Floats, Fold, Path, Tasks


class CrossValidation(Criterion):
    """The loss on each of the folds that `cv` and `groups` describe, with every stage refitted."""

    def score(
        self, candidate: Candidate, fold: Fold, lambdas: Floats, start: Path | None
    ) -> tuple[Floats, Path | None]:
        path = candidate.fit(fold.train, lambdas, start)
        return fold.losses(path, candidate.tasks), path


class HoldOut(CrossValidation):
    """The loss on the first split of `cv` alone: faster, noisier, and without an error bar."""

    def folds(self, data: Tasks, splits: Sequence[Fold], direct: bool) -> Sequence[Fold]:
        return splits[:1]
