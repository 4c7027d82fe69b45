"""X as a dense or sparse matrix of finite numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pyarrow_table
from sklearn.utils import check_array

from kinlasso._data.arrays import Floats, Matrix
from kinlasso._errors import FILTERS, InputError
from kinlasso._input.frames import Frame, count_rows
from kinlasso._input.limits import check_limit
from kinlasso._input.values import as_array


class NotNumeric(InputError, TypeError):
    """X holds objects that are not numbers. scikit-learn expects a `TypeError` for those."""


def as_matrix(X: Any) -> Matrix:
    """Return X in float64, as a contiguous array or a canonical CSR array, copied only if it is neither."""
    if scipy.sparse.issparse(X):  # A sparse shape can be vast, so it is checked before any conversion.
        check_limit("columns", X.shape[-1])
    unchecked = {"ensure_all_finite": False, "ensure_2d": False, "allow_nd": True}
    try:
        with FILTERS:
            X = check_array(_plain(X), accept_sparse="csr", dtype=np.float64, input_name="X", **unchecked)
    except TypeError as error:
        raise NotNumeric(str(error)) from error
    except ValueError as error:
        advice = ". Only the estimators take text columns, and only in data frames."
        raise InputError(f"{error}{advice if 'convert string' in str(error) else ''}") from error
    count_rows(X)  # This refuses any shape but rows × features.
    check_limit("columns", X.shape[1])
    if not scipy.sparse.issparse(X):
        return contiguous(np.asarray(X))
    X = scipy.sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _plain(X: Any) -> Any:
    """Convert what scikit-learn would misread: masks, durations, and empty cells other than NaN."""
    if (frame := Frame.of(X)) is not None and (is_pyarrow_table(X) or not all(frame.numeric)):
        return np.array([frame.values(j).astype(object) for j in range(len(frame.columns))]).T
    return as_array(np.asanyarray(X)) if isinstance(X, np.ndarray | list | tuple) else X


def contiguous(matrix: Floats) -> Floats:
    return matrix if matrix.flags.forc else np.ascontiguousarray(matrix)


def check_finite(matrix: Matrix, names: Callable[[], Sequence[str]], *, squares: bool = False) -> None:
    """Raise an `InputError` that locates the first NaN or infinity. `names()` gives the columns' names.

    With `squares`, numbers whose sum of squares overflows are refused too, because no fit can use them.
    """
    if has_finite_norm(matrix):
        return
    sparse = scipy.sparse.issparse(matrix)
    values = matrix.data if sparse else matrix
    finite = np.isfinite(values)
    if finite.all() and not squares:
        return
    first = int(np.argmax(abs(values)) if finite.all() else np.argmin(finite))
    if sparse:
        row, feature = int(np.searchsorted(matrix.indptr, first, "right")) - 1, matrix.indices[first]
    else:
        row, feature = divmod(first, matrix.shape[1])
    number = matrix[row, feature]
    what = (
        "NaN" if np.isnan(number) else "infinity" if np.isinf(number) else f"{number:g}, too large to square,"
    )
    advice = " Only the estimators fill empty cells, and only in data frames." if what == "NaN" else ""
    raise InputError(
        f"X contains {what} in column {names()[feature]!r}, first in row {row} (counting from 0).{advice}"
    )


def has_finite_norm(matrix: Matrix) -> bool:
    """Return whether the sum of squares is finite, which takes one pass in BLAS and no temporary array."""
    values = matrix.data if scipy.sparse.issparse(matrix) else matrix.ravel(order="K")
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(values @ values))


def column_range(X: Matrix) -> tuple[Floats, Floats]:
    """Return each column's least and greatest value."""
    if scipy.sparse.issparse(X):
        X = X.tocsc()
        return X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
    return X.min(axis=0), X.max(axis=0)
