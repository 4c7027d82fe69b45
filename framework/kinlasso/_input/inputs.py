"""The columns of a training set, as a strategy that chooses terms is given them."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Floats
from kinlasso._input.learning import resolve_terms
from kinlasso._input.training import TrainingSet
from kinlasso._interfaces.inputs import Inputs
from kinlasso._interfaces.term import Basis, Column


class TrainingInputs(Inputs):
    def __init__(self, training: TrainingSet) -> None:
        schema, terms = training.schema, training.seen.terms
        self._training, self.names = training, schema.columns
        self.most = terms if isinstance(terms, str) else None
        given = resolve_terms(terms, schema) if isinstance(terms, Mapping) else {}
        settled = {
            name for columns in (*given, *(basis.columns for basis in schema.bases)) for name in columns
        }
        # A table may have a column "age (curve 1)" of its own, such as one from `design_matrix`.
        settled |= {name.partition(" (curve ")[0] for name in self.names if " (curve " in name}
        self.open = np.flatnonzero(
            [name not in settled and schema.levels.get(name) != () for name in self.names]
        )

    @classmethod
    def of(cls, training: TrainingSet) -> Inputs | None:
        """Return None if the features are settled: by the user, by an earlier model or by the kind of X."""
        seen = training.seen
        settled = seen.stand_ins or seen.like or seen.terms == "lines" or sparse.issparse(training.raw.X)
        return None if settled else cls(training)

    def column(self, place: int) -> Column:
        schema, seen, name = self._training.schema, self._training.seen, self.names[place]
        values = schema.values(self._training.cells, [name])[name]
        return Column(name, values[seen.row], seen.weight, schema.levels.get(name, ()))

    def features(self, bases: Sequence[Basis]) -> Floats:
        raw = self._training.raw
        return np.asarray(self._training.widened(bases).raw.X[raw.rows, raw.n_features :])
