"""The schema, which turns a table into features in the same way at `fit` and ever after."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Number
from typing import Any

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix, dense
from kinlasso._errors import (
    DataWarning,
    InputError,
    counted,
    first_few,
    nearest,
    quiet,
    quoted,
    warn,
    warn_about_data,
)
from kinlasso._input.filler import Filler, Guess, TaskOfRows, expected, plain_form
from kinlasso._input.frames import Frame, column_key, default_names, match_labels
from kinlasso._input.labels import places
from kinlasso._input.limits import check_limit
from kinlasso._input.matrices import as_matrix, check_finite, contiguous, has_finite_norm
from kinlasso._input.roles import Roles
from kinlasso._input.spelling import find_spelt
from kinlasso._interfaces.term import Basis, Levels, Line, Product

_NEW_LEVEL = -1
ALL_ROWS = slice(None)


class CellsFilled(DataWarning):
    """Empty cells were filled. The argument counts them by column, so that batches can be added up."""

    def __str__(self) -> str:
        counts: Counter[str] = self.args[0]
        columns = first_few(f"{count:,} in {name!r}" for name, count in counts.most_common())
        return f"Filled {counted(counts.total(), 'empty cell')}: {columns}."


@dataclass(frozen=True, eq=False)
class Schema:
    """The input columns of a model, and the features that they become.

    A table is read in two steps. Each column's *cells* become numbers, or indices into its levels. Those
    become *features*, in the order of the columns: by default a number is one, and each level has one.
    """

    columns: tuple[str, ...]
    """The names of the input's columns, or x0, x1, … if it has none."""
    named: bool
    """Whether the names are the user's, which pandas' default labels 0, 1, 2, … are not."""
    levels: dict[str, tuple[str, ...]]
    """The levels of each text column, the reference first. A column with no levels is left out."""
    fill: Floats | None
    """Each feature's weighted training mean, for a new level, or an empty cell that `filler` does not know.

    It is None if the schema was learnt from an array, where an empty cell is an error.
    """
    other_labels: tuple[str, ...] = ()
    """The frame's labels that were not strings, as text."""
    codes: tuple[tuple[str, float], ...] = ()
    """Pairs of a column and a value that stands for an empty cell in it."""
    as_is: tuple[str, ...] = ()
    """The columns to which no rule about suspect data applies."""
    bases: tuple[Basis, ...] = ()
    """What the terms have learnt. The bases of one column replace its default, and a pair's add to it."""
    roles: Roles = Roles()  # noqa: RUF009
    filler: Filler | None = None
    """How some columns' empty cells follow from their row and its task, whatever the columns' terms."""

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise ValueError(f"its {fault} do not fit the rest")

    def _fault(self) -> str | None:
        """Name the field that contradicts the others, as one from a damaged file may."""
        columns, left_out = set(self.columns), set(self.left_out)
        labels = len(self.other_labels)
        if not 0 < len(columns) == len(self.columns):
            return "columns"
        if not (columns.issuperset(self.other_labels) if self.named else labels in (0, len(columns))):
            return "labels"
        if not columns.issuperset(self.levels) or (self.levels and self.fill is None):
            return "levels"
        if any(name not in columns or name in left_out for name, _ in self.codes):
            return "codes"
        for basis in self.bases:
            for form in (basis.first, basis.second) if isinstance(basis, Product) else (basis,):
                levels = form.levels if isinstance(form, Levels) else None
                if form.column not in columns or self.levels.get(form.column) != levels or levels == ():
                    return "terms"
        for normal in self.filler.normals if self.filler else ():
            own = {one for name in set(normal.columns) for one in plain_form(name, self.levels).names}
            if not columns.issuperset(normal.columns) or own != set(normal.names):
                return "fills"
        return None

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels by which a frame's columns are matched. Without any, they are matched in order."""
        return self.columns if self.named else self.other_labels

    @property
    def left_out(self) -> tuple[str, ...]:
        """The columns that have no features, such as identifiers and dates."""
        return tuple(name for name, levels in self.levels.items() if not levels)

    def column_named(self, key: Any) -> str | None:
        """Return the column that a name, a label or a position stands for, if there is one."""
        if (column := self.column_labelled(key)) is not None:
            return column
        if isinstance(key, Integral):
            return self.columns[int(key)] if 0 <= int(key) < len(self.columns) else None
        return key if isinstance(key, str) and key in self._place else None

    def column_labelled(self, key: Any) -> str | None:
        """Return the name of the column that a key stands for, other than by its name or its position."""
        label = str(column_key(key))
        return self._aliases.get(label) if isinstance(key, str | Integral) else self._by_label.get(label)

    @cached_property
    def _place(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.columns)}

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
    def _bases_by_column(self) -> dict[int, list[Basis]]:
        """The bases of each column that is more than one line. A pair's follow its first column's own.

        The other columns, of which there may be millions, need no object each.
        """
        given = defaultdict(list)
        for basis in sorted(self.bases, key=lambda basis: len(basis.columns)):
            given[basis.columns[0]].append(basis)
        found: dict[int, list[Basis]] = {self._place[name]: [] for name in self.left_out}
        for name in {*self.levels, *given}.difference(self.left_out):
            has_own = any(len(basis.columns) == 1 for basis in given[name])
            found[self._place[name]] = (
                given[name] if has_own else [plain_form(name, self.levels), *given[name]]
            )
        return dict(sorted(found.items()))

    @cached_property
    def origins(self) -> Ints:
        """Each feature's index in `columns`, which never falls. For a pair it is the first column's."""
        widths = np.ones(len(self.columns), np.intp)
        for j, bases in self._bases_by_column.items():
            widths[j] = sum(len(basis.names) for basis in bases)
        return np.repeat(np.arange(len(self.columns)), widths)

    @cached_property
    def blocks(self) -> list[tuple[Basis, slice]]:
        """Each basis with its features. Any other feature is the line of a column that has no more."""
        blocks = []
        for j, bases in self._bases_by_column.items():
            start = int(np.searchsorted(self.origins, j))
            for basis in bases:
                blocks.append((basis, slice(start, start := start + len(basis.names))))
        return blocks

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The features' names, such as `age`, `sex=f` and `age (curve 1)`."""
        if not self._bases_by_column:
            return self.columns
        names = [self.columns[j] for j in self.origins]
        for basis, features in self.blocks:
            names[features] = basis.names
        return tuple(names)

    @cached_property
    def partners(self) -> Ints:
        """The second column of each feature of a pair, and the origin of any other."""
        partners = self.origins.copy()
        for basis, features in self.blocks:
            partners[features] = self._place[basis.columns[-1]]
        return partners

    @cached_property
    def is_line(self) -> Bools:
        """Whether each feature is a column's own number."""
        found = np.ones(len(self.origins), bool)
        for basis, features in self.blocks:
            found[features] = isinstance(basis, Line)
        return found

    @cached_property
    def is_level(self) -> Bools:
        """Whether each feature is the indicator of a level of a text column."""
        found = np.zeros(len(self.origins), bool)
        for basis, features in self.blocks:
            found[features] = isinstance(basis, Levels) and basis.table is None
        return found

    @property
    def is_shaped(self) -> Bools:
        """Whether each feature belongs to a curve or a pair, and so is neither a line nor a level."""
        return ~(self.is_line | self.is_level)

    @cached_property
    def term_features(self) -> dict[str, list[int]]:
        """The features of each term that is more than a line, by its column or as `first:second`."""
        found: dict[str, list[int]] = defaultdict(list)
        for basis, features in self.blocks:
            found[":".join(basis.columns)] += range(features.start, features.stop)
        return {name: own for name, own in found.items() if not self.is_line[own].all()}

    @cached_property
    def features_by_name(self) -> dict[str, list[int]]:
        """The features that a name stands for: a column's, a pair's or a single feature's."""
        single = {name: [j] for j, name in enumerate(self.names)}
        return {column: [] for column in self.left_out} | single | self.term_features

    def columns_of(self, features: Bools) -> Bools:
        """Mark the columns on which some features depend."""
        found = np.zeros(len(self.columns), bool)
        found[self.origins[features]] = found[self.partners[features]] = True
        return found

    def features_of(self, columns: Bools) -> Bools:
        """Mark the features that depend on some columns, along the last axis."""
        return columns[..., self.origins] | columns[..., self.partners]

    def count_cells(self, marked: Bools) -> Counter[str]:
        """Count by column the cells that are marked among rows × features. Each counts once."""
        columns, first = np.unique(self.origins, return_index=True)
        counts = zip(columns.tolist(), marked.sum(axis=0)[first].tolist(), strict=True)
        return Counter({self.columns[j]: count for j, count in counts if count})

    def encode(
        self,
        X: Any,
        owner: str = "the model",
        needed: Bools | None = None,
        rows: Ints | slice = ALL_ROWS,
        task: TaskOfRows | None = None,
        ignored: Bools | None = None,
    ) -> tuple[Matrix, Bools | None]:
        """Return X's features, as a contiguous or a CSR array, and which were empty, or None if none was.

        Without `task`, empty cells take the training means, so a row's features depend on no other column.
        A frame may lack the columns of the features that are not `needed`. The cells that are `ignored`, as
        rows × columns, count as empty. The warnings of empty cells and new levels concern only the `rows`.
        """
        if (frame := Frame.of(X)) is not None:
            positions = self.match(frame, owner, needed)
            cells = self.cells(frame, positions, rows)
        elif ignored is None:
            return self._features(self.array(X, owner)), None
        else:
            positions, cells = dict(enumerate(range(len(self.columns)))), dense(self.array(X, owner))
        cells = cells if ignored is None else np.where(ignored, np.nan, cells)
        if has_finite_norm(cells):
            return self._features(cells), None
        check_finite(
            cells if self.fill is None else np.where(np.isnan(cells), 0, cells), lambda: self.columns
        )
        given = np.isin(np.arange(len(self.columns)), list(positions))
        empty, features = self.features_of(holes := np.isnan(cells) & given), self._features(cells)
        if filled := +Counter(dict(zip(self.columns, holes[rows].sum(axis=0).tolist(), strict=True))):
            warn(CellsFilled(filled))
        if task is not None and len(lacking := np.flatnonzero(holes.any(axis=1))):
            guessed = self._guessed(cells[lacking], given, (task[0], task[1][lacking]))
            features[lacking] = np.where(empty[lacking] & ~np.isnan(guessed), guessed, features[lacking])
        return features, empty if empty.any() else None

    def _guessed(self, cells: Floats, given: Bools, task: TaskOfRows) -> Floats:
        """Return the features' means given each row's known cells, or NaN where the filler cannot say."""
        features, guesses = np.full((len(cells), len(self.origins)), np.nan), dict[str, Guess]()
        if self.filler is None:
            return features
        numbers, has_holes = self.filler.numbers(task[0])[task[1]], np.isnan(cells).any(axis=0) & given
        for normal in self.filler.normals:
            values = self.values(cells, list(dict.fromkeys(normal.columns)))
            if any(has_holes[self._place[name]] for name in values):
                guesses |= normal.guesses(values, self.levels, numbers)
                if absent := [quoted(name) for name in values if not given[self._place[name]]]:
                    warn_about_data(f"Empty cells are better filled if X also has {first_few(absent)}.")
        for j in np.flatnonzero(self.is_line):
            if guess := guesses.get(self.columns[self.origins[j]]):
                features[:, j] = guess.mean[:, 0]
        for basis, own in self.blocks:
            features[:, own] = expected(basis, guesses, self.values(cells, basis.columns))
        return features

    def with_holes(self, X: Any) -> Matrix:
        """Return the features as `encode` does, but with NaN in the empty cells of a data frame."""
        with quiet(CellsFilled):
            features, empty = self.encode(X)
        return features if empty is None else np.where(empty, np.nan, features)

    def match(self, frame: Frame, owner: str = "the model", needed: Bools | None = None) -> dict[int, int]:
        """Return the position in the frame of each column that has features and is there."""
        frame.check_not_empty()
        used = np.unique(self.origins).tolist()
        if (found := match_labels(self, frame)) is None:
            self._check_width(len(frame.columns), owner)
            return {j: j for j in used}
        required = used if needed is None or self.fill is None else np.flatnonzero(self.columns_of(needed))
        if absent := [self.labels[j] for j in required if found[j] is None]:
            hint = nearest(absent[0], sorted(set(frame.labels) - set(self.labels)))
            raise InputError(f"Columns seen at fit are missing: {first_few(map(repr, absent))}.{hint}")
        return {j: at for j in used if (at := found[j]) is not None}

    def cells(self, frame: Frame, positions: dict[int, int], rows: Ints | slice = ALL_ROWS) -> Floats:
        """Read rows × columns as numbers and indices of levels, with NaN where empty or absent.

        The result may be a view of the user's data. A warning names the new levels of the `rows`.
        """
        stored = [
            j for j, at in positions.items() if frame.numeric[at] and self.columns[j] not in self.levels
        ]
        numbers = frame.numbers([positions[j] for j in stored])
        if len(stored) == len(self.columns) and not self.codes:
            return contiguous(numbers)
        check_limit("cells", len(frame) * len(self.origins))
        cells = np.full((len(frame), len(self.columns)), np.nan, order="F")
        cells[:, [self._place[name] for name in self.left_out]] = 0
        cells[:, stored] = numbers
        for j in sorted(positions.keys() - set(stored)):
            name, at = self.columns[j], positions[j]
            is_text = name in self.levels
            cells[:, j] = self._indices(name, frame, at, rows) if is_text else frame.as_numbers(at, name)
        for name, code in self.codes:
            if name not in self.levels:
                column = cells[:, self._place[name]]
                column[column == code] = np.nan
        return cells

    def _features(self, cells: Matrix) -> Matrix:
        """Evaluate the bases on `cells`, and fill in the features of empty cells and new levels."""
        features = cells
        if self._bases_by_column:
            check_limit("cells", cells.shape[0] * len(self.origins))
            cells = dense(cells)
            features = np.empty((len(cells), len(self.origins)), order="F")
            features[:, self.is_line] = cells[:, self.origins[self.is_line]]
            for basis, own in self.blocks:
                features[:, own] = basis.evaluate(self.values(cells, basis.columns))
        if self.fill is None or sparse.issparse(features) or has_finite_norm(features):
            return features
        return contiguous(np.where(np.isnan(features), self.fill, features))

    def values(self, cells: Floats, columns: Sequence[str]) -> dict[str, Floats]:
        """Return some columns of `cells` as a basis takes them, with NaN for a new level too."""
        found = {name: cells[:, self._place[name]] for name in columns}
        for name in self.levels.keys() & found.keys():
            found[name] = np.where(found[name] == _NEW_LEVEL, np.nan, found[name])
        return found

    def _indices(self, name: str, frame: Frame, position: int, rows: Ints | slice) -> Floats:
        """Return the index of each row's level."""
        text = frame.cells(position)
        words, first = np.unique(text.codes, return_index=True)
        examples = zip(text.words, frame.values(position)[first[words >= 0]], strict=True)
        # A number finds its level however that is spelt, which text does not.
        find = places if name in self.as_is else find_spelt
        found = find([v if isinstance(v, Number) else word for word, v in examples], self.levels[name])
        index = np.array([*(_NEW_LEVEL if k is None else k for k in found), np.nan])[text.codes]
        if codes := [code for column, code in self.codes if column == name]:
            index[np.isin(text.numbers, codes)] = np.nan
        if new := [quoted(text.words[k]) for k in np.unique(text.codes[rows][index[rows] == _NEW_LEVEL])]:
            warn_about_data(
                f"Column {name!r} has levels not seen at fit, taken as the average level: {first_few(new)}."
            )
        return index

    def array(self, X: Any, owner: str = "the model") -> Matrix:
        """Return the cells of an X that is no data frame, which must be numbers without holes."""
        for name, levels in self.levels.items():
            why = "is not a number" if levels else "was left out"
            raise InputError(f"X must be a data frame, as it was at fit: {name!r} {why}.")
        matrix = as_matrix(X)
        self._check_width(matrix.shape[1], owner)
        check_finite(matrix, lambda: self.columns)
        return matrix

    def _check_width(self, width: int, owner: str) -> None:
        if width != len(self.columns):
            raise InputError(
                f"X has {width} features, but {owner} is expecting {len(self.columns)} features as input."
            )
