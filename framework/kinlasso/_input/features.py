"""Encoding of X as a matrix of finite numbers, in the same way at `fit` and at `predict`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Number
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pyarrow_table
from numpy.typing import NDArray
from sklearn.utils import check_array

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._errors import (
    FILTERS,
    DataWarning,
    InputError,
    counted,
    first_few,
    nearest,
    quoted,
    warn,
    warn_about_data,
)
from kinlasso._input.cells import Cells, as_text
from kinlasso._input.frames import Frame, check_distinct, column_key, count_rows, default_names, match_labels
from kinlasso._input.labels import places
from kinlasso._input.limits import check_limit
from kinlasso._input.spelling import find_spelt, merged, tell_merged
from kinlasso._input.suspects.screening import Screening
from kinlasso._input.values import as_array, declared_order


class CellsFilled(DataWarning):
    """Empty cells were filled. The argument counts them by column, so that batches can be added up."""

    def __str__(self) -> str:
        counts: Counter[str] = self.args[0]
        columns = first_few(f"{count:,} in {name!r}" for name, count in counts.most_common())
        return f"Filled {counted(counts.total(), 'empty cell')} with the training mean: {columns}."


class NotNumeric(InputError, TypeError):
    """X holds objects that are not numbers. scikit-learn expects a `TypeError` for those."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """An encoder maps columns to features: a number stays one feature, and text is one-hot encoded."""

    columns: tuple[str, ...]
    """The names of the input's columns, or x0, x1, … if it has none."""
    named: bool
    """Whether the names are the user's, which pandas' default labels 0, 1, 2, … are not."""
    levels: dict[str, tuple[str, ...]]
    """The levels of each text column, the reference first. A column with no levels is left out."""
    fill: Floats | None
    """Each feature's weighted training mean, which replaces an empty cell or a new level.

    It is None if the encoder was learnt from an array, where an empty cell is an error.
    """
    other_labels: tuple[str, ...] = ()
    """The frame's labels that were not strings, as text. An older file or pickle lacks them."""
    codes: tuple[tuple[str, float], ...] = ()
    """Pairs of a column and a value that stands for an empty cell in it."""
    as_is: tuple[str, ...] = ()
    """The columns to which no rule about suspect data applies."""

    @classmethod
    def learn(
        cls, X: Any, weight: Floats | None = None, screening: Screening | None = None, *, whole: bool = True
    ) -> "Encoder":
        """Learn from the rows of X whose weight is positive, and heed what the `screening` of X found.

        Unless X is the `whole` table, nothing is said of its columns, and no spellings are merged.
        """
        frame = Frame.of(X)
        if frame is None:
            return cls(default_names(_limited_matrix(X).shape[1]), False, {}, None)
        _check_not_empty(frame)
        weight = np.ones(len(frame)) if weight is None else np.asarray(weight, np.float64)
        screening = screening or Screening()
        left_out, as_is = set(screening.identifiers), set(screening.as_is)
        stored = [j for j, numeric in enumerate(frame.numeric) if numeric]
        means = dict(zip(stored, _means(frame.numbers(stored), weight)[:, None], strict=True))
        levels: dict[str, tuple[str, ...]] = {}
        for j, name in enumerate(frame.columns):
            if name in left_out:
                levels[name], means[j] = (), np.empty(0)
            elif j not in means:
                found, means[j] = _learn_text(frame, j, weight, whole, name in as_is)
                if found is not None:
                    levels[name] = found
        fill = np.concatenate([means[j] for j in range(len(means))])
        check_limit("columns", len(fill))
        if whole and not len(fill):
            raise InputError("No column is left to use as a feature.")
        codes = tuple((name, code) for name, own in screening.codes.items() for code in own)
        encoder = cls(frame.columns, frame.named, levels, fill, frame.other_labels, codes, screening.as_is)
        if levels:
            check_distinct(encoder.names)
        return encoder

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels by which a frame's columns are matched. Without any, they are matched in order."""
        return self.columns if self.named else self.other_labels

    def column_labelled(self, key: Any) -> str | None:
        """Return the name of the column that a key stands for, other than by its name or its position."""
        label = str(column_key(key))
        return self._aliases.get(label) if isinstance(key, str | Integral) else self._by_label.get(label)

    @cached_property
    def _by_label(self) -> dict[str, str]:
        return dict(zip(self.labels, self.columns, strict=False))

    @cached_property
    def _aliases(self) -> dict[str, str]:
        """The columns by their labels that were not strings and, if none was, by x0, x1, … as well."""
        aliases = {label: self._by_label[label] for label in self.other_labels}
        if self.other_labels == self.columns:
            aliases |= dict(zip(default_names(len(self.columns)), self.columns, strict=True))
        return aliases

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The features' names: a numeric column's own name, or `column=level`."""
        if not self.levels:
            return self.columns
        return tuple(
            column if level is None else f"{column}={level}"
            for column in self.columns
            for level in self.levels.get(column, (None,))
        )

    @cached_property
    def origins(self) -> Ints:
        """Each feature's index in `columns`."""
        return np.repeat(np.arange(len(self.columns)), np.diff(self._bounds))

    @cached_property
    def is_level(self) -> Bools:
        """Whether each feature is a level of a text column."""
        return np.array([column in self.levels for column in self.columns])[self.origins]

    @cached_property
    def _bounds(self) -> Ints:
        if not self.levels:
            return np.arange(len(self.columns) + 1)
        widths = [len(self.levels.get(column, (None,))) for column in self.columns]
        return np.concatenate([[0], np.cumsum(widths)])

    def transform(self, X: Any, owner: str = "the model") -> Matrix:
        """Encode X as rows × features in float64: a contiguous array, or a CSR array if X is sparse."""
        return self.encode(X, owner)[0]

    def encode(
        self, X: Any, owner: str = "the model", needed: Bools | None = None
    ) -> tuple[Matrix, Bools | None]:
        """Return what `transform` does, and which of its cells were empty, or None if none was.

        A frame may lack the columns of the features that are not `needed`, which are then at their means.
        """
        frame = Frame.of(X)
        if frame is not None:
            _check_not_empty(frame)
            return self._filled(self._encode(frame, self._match(frame, owner, needed)))
        for name, levels in self.levels.items():
            why = "is not a number" if levels else "was left out"
            raise InputError(f"X must be a data frame, as it was at fit: {name!r} {why}.")
        matrix = _limited_matrix(X)
        self._check_width(matrix.shape[1], owner)
        check_finite(matrix, lambda: self.names)
        return matrix, None

    def with_holes(self, X: Any) -> Matrix:
        """Encode X as `transform` does, but leave NaN in the empty cells of a data frame."""
        frame = Frame.of(X)
        return self.transform(X) if frame is None else self._encode(frame, self._match(frame, "the model"))

    def count_cells(self, marked: Bools) -> Counter[str]:
        """Count by column the cells that are marked among rows × features. A text's levels count once."""
        counts = dict(zip(self.origins.tolist(), marked.sum(axis=0).tolist(), strict=True))
        return Counter({self.columns[j]: count for j, count in counts.items() if count})

    def _match(self, frame: Frame, owner: str, needed: Bools | None = None) -> dict[int, int]:
        """Return the position in the frame of each input column that is used."""
        used = [j for j, name in enumerate(self.columns) if self.levels.get(name) != ()]
        if (found := match_labels(self, frame)) is None:
            self._check_width(len(frame.columns), owner)
            return {j: j for j in used}
        required = used if needed is None or self.fill is None else np.unique(self.origins[needed]).tolist()
        if absent := [self.labels[j] for j in required if found[j] is None]:
            hint = nearest(absent[0], sorted(set(frame.labels) - set(self.labels)))
            raise InputError(f"Columns seen at fit are missing: {first_few(map(repr, absent))}.{hint}")
        return {j: at for j in used if (at := found[j]) is not None}

    def _encode(self, frame: Frame, positions: dict[int, int]) -> Floats:
        """Return the features, with NaN in the cells that are to be filled."""
        plain = [j for j, at in positions.items() if frame.numeric[at] and self.columns[j] not in self.levels]
        numbers = frame.numbers([positions[j] for j in plain])
        if len(plain) == len(positions) == len(self.names):
            return self._without_codes(_contiguous(numbers))
        check_limit("cells", len(frame) * len(self.names))
        matrix = np.empty((len(frame), len(self.names)), order="F")
        if self.fill is not None:
            absent = ~np.isin(self.origins, list(positions))
            matrix[:, absent] = self.fill[absent]
        matrix[:, self._bounds[plain]] = numbers
        for j in sorted(positions.keys() - set(plain)):
            name, values = self.columns[j], frame.values(positions[j])
            block = matrix[:, self._bounds[j] : self._bounds[j + 1]]
            if name in self.levels:
                self._one_hot(j, values, block)
            else:
                _refuse_strays(name, cells := Cells.of(values))
                block[:, 0] = cells.numbers
        return self._without_codes(matrix)

    def _without_codes(self, matrix: Floats) -> Floats:
        matrix = matrix.copy("K") if self.codes else matrix  # It may be a view of the user's data.
        for name, code in self.codes:
            column = matrix[:, self._bounds[self.columns.index(name)]]
            column[column == code] = np.nan
        return matrix

    def _one_hot(self, column: int, values: NDArray[Any], block: Floats) -> None:
        assert self.fill is not None
        name, cells = self.columns[column], Cells.of(values)
        codes, first = np.unique(cells.codes, return_index=True)
        examples = zip(cells.words, values[first[codes >= 0]], strict=True)
        # A number finds its level however that is spelt, which text does not.
        find = places if name in self.as_is else find_spelt
        found = find([v if isinstance(v, Number) else word for word, v in examples], self.levels[name])
        level = np.array([-1 if k is None else k for k in [*found, None]])[cells.codes]
        block[:] = level[:, None] == np.arange(block.shape[1])
        block[~cells.filled] = np.nan
        if new := [quoted(word) for word, k in zip(cells.words, found, strict=True) if k is None]:
            block[cells.filled & (level < 0)] = self.fill[self._bounds[column] : self._bounds[column + 1]]
            warn_about_data(
                f"Column {name!r} has levels not seen at fit, taken as the average level: {first_few(new)}."
            )

    def _filled(self, matrix: Floats) -> tuple[Floats, Bools | None]:
        if has_finite_norm(matrix):
            return matrix, None
        empty = np.isnan(matrix)
        if self.fill is not None and empty.any():
            matrix = _contiguous(np.where(empty, self.fill, matrix))
            warn(CellsFilled(self.count_cells(empty)))
        check_finite(matrix, lambda: self.names)
        return matrix, empty if empty.any() else None

    def _check_width(self, width: int, owner: str) -> None:
        if width != len(self.columns):
            raise InputError(
                f"X has {width} features, but {owner} is expecting {len(self.columns)} features as input."
            )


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


def _limited_matrix(X: Any) -> Matrix:
    if scipy.sparse.issparse(X):  # A sparse shape can be vast, so it is checked before any conversion.
        check_limit("columns", X.shape[-1])
    X = as_matrix(X)
    check_limit("columns", X.shape[1])
    return X


def as_matrix(X: Any) -> Matrix:
    """Return X in float64, as a contiguous array or a canonical CSR array, copied only if it is neither."""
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
    if not scipy.sparse.issparse(X):
        return _contiguous(np.asarray(X))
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


def _contiguous(matrix: Floats) -> Floats:
    return matrix if matrix.flags.forc else np.ascontiguousarray(matrix)


def _check_not_empty(frame: Frame) -> None:
    if not len(frame) or not frame.columns:
        raise InputError(f"X has {len(frame)} rows and {len(frame.columns)} columns, but needs some of each.")


def _means(numbers: Floats, weight: Floats) -> Floats:
    """Return each column's weighted mean over its finite cells, or 0 if it has none."""
    finite = np.isfinite(numbers)
    if finite.all():
        totals = np.full(numbers.shape[1], weight.sum())
    else:
        numbers, totals = np.where(finite, numbers, 0.0), weight @ finite
    # Centred, so that a column with one value is filled with exactly that value and stays constant.
    origin = numbers[np.argmax(finite & (weight > 0)[:, None], axis=0), np.arange(numbers.shape[1])]
    means: Floats = origin + weight @ ((numbers - origin) * finite) / np.where(totals > 0, totals, 1.0)
    return means


def _learn_text(
    frame: Frame, position: int, weight: Floats, whole: bool, as_is: bool
) -> tuple[tuple[str, ...] | None, Floats]:
    """Return a text column's levels and its features' means. The levels are None if it holds numbers."""
    name, dtype = frame.columns[position], frame.series(position).dtype
    if dtype.is_nested() or dtype == nw.Binary:
        raise InputError(f"Column {name!r} holds {dtype}, which is neither numbers nor text. Drop it.")
    cells = Cells.of(frame.values(position))
    cells = Cells(cells.words, np.where(weight > 0, cells.codes, -1))
    used = cells.filled
    totals = np.bincount(cells.codes[used], weight[used], len(cells.words))
    shares = {word: total / totals.sum() for word, total in zip(cells.words, totals, strict=True) if total}

    def leave_out(reason: str) -> tuple[tuple[str, ...], Floats]:
        if whole:
            warn_about_data(f"Left out column {name!r}: {reason}.")
        return (), np.empty(0)

    if not shares:
        return leave_out("it is empty")
    if dtype not in (nw.Categorical, nw.Enum):
        if (dtype.is_temporal() and dtype != nw.Duration) or cells.are_dates():
            return leave_out("it holds dates or times. To use it, derive a number or a category")
        if cells.are_numbers():
            _refuse_strays(name, cells)
            return None, _means(cells.numbers[:, None], weight)
    spellings = {word: word for word in shares} if as_is or not whole else merged(shares)
    tell_merged(name, spellings)
    by_level = dict.fromkeys(sorted(spellings.values()), 0.0)
    for word, share in shares.items():
        by_level[spellings[word]] += share
    check_limit("levels", len(by_level), f"Column {name!r}")
    rank = {
        as_text(level): k for k, level in enumerate([] if as_is else declared_order(frame.column(position)))
    }
    levels = tuple(sorted(by_level, key=lambda level: rank.get(level, 0)))
    return levels, np.array([by_level[level] for level in levels])


def _refuse_strays(name: str, cells: Cells) -> None:
    if len(rows := cells.strays):
        raise InputError(
            f"Column {name!r} holds numbers, but row {rows[0]} (counting from 0) has "
            f"{quoted(cells.words[cells.codes[rows[0]]])}. Correct or empty that cell, "
            "or fit with the column made categorical."
        )
