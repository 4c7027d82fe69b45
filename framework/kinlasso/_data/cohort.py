"""One task's rows at a site, with the people to whom they belong."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Cohort:
    """One task's rows at a site that summarises them, in the order of y's first column.

    Attributes
    ----------
    features : ndarray of shape (n_rows, n_features)
        The features, with NaN in the empty cells.
    y : ndarray of shape (n_rows, n_columns)
        The outcome as the loss takes it.
    outcome : ndarray of shape (n_rows,)
        The column of y whose moments the site sends.
    weight, offset : ndarray of shape (n_rows,)
        The rows' weights and offsets.
    person : ndarray of shape (n_rows,)
        Each row's group, or its own number if there are no groups.
    """

    features: Floats
    y: Floats
    outcome: Floats
    weight: Floats
    offset: Floats
    person: Ints

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def members(self) -> sparse.csr_array:
        """The matrix of people × rows whose product with some values adds up each person's."""
        number = np.unique(self.person, return_inverse=True)[1]
        return sparse.csr_array((np.ones(len(number)), (number, np.arange(len(number)))))

    @property
    def n_people(self) -> int:
        """The number of people."""
        return int(self.members.shape[0])

    @property
    def centred(self) -> Floats:
        """The features less their means, with 0 in the empty cells and in constant columns."""
        apart = self.features - np.fmin.reduce(self.features)
        known, apart = ~np.isnan(apart), np.nan_to_num(apart)
        return np.asarray(known * (apart - apart.sum(axis=0) / known.sum(axis=0).clip(1)))

    def count(self, marked: Bools) -> Ints:
        """Count the people who have a marked row.

        Parameters
        ----------
        marked : ndarray of shape (n_rows, ...)
            One or more columns of marks.

        Returns
        -------
        ndarray
            The count for each column.
        """
        return np.asarray(np.count_nonzero(self.members @ marked, axis=0))
