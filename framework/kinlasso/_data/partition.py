"""The positions that belong to each label, in one pass however many labels there are."""

import numpy as np

from kinlasso._data.arrays import Ints


def partition(labels: Ints) -> list[Ints]:
    """Return the positions of each distinct label.

    Parameters
    ----------
    labels : ndarray of shape (n_rows,)
        A whole number for each row, such as its task.

    Returns
    -------
    list of ndarray
        The rising positions of the lowest label, then those of the next, and so on.
    """
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []
