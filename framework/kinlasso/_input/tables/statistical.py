"""Reads the files of Stata, SPSS and SAS, with their value labels."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from kinlasso._errors import InputError, first_few, warn_about_data
from kinlasso._input.cells import MISSING, as_text, folded
from kinlasso._input.limits import check_limit
from kinlasso._input.spelling import merged
from kinlasso._input.tables.display_formats import conversion, format_name, is_built_into_sas
from kinlasso._input.tables.readstat import StatisticalFile
from kinlasso._input.tables.table import Kind, MissingCodes, NoRows, Table, as_kind

_NO_ANSWER = re.compile(
    r".*\b(refus\w*|declined|missing|unknown|don.?t know|do not know|no (answer|response)|inapplicable"
    r"|not (applicable|answered|asked|available|known|stated|measured|recorded))\b.*|n/?a|dk"
)


class StatisticalTable(Table):
    """A table whose columns are read whole. The values that the file declares missing arrive empty."""

    def __init__(self, path: Path, na: Sequence[str], encoding: str | None = None) -> None:
        path.open("rb").close()  # This reports a missing file as usual.
        self._file = StatisticalFile(path, encoding)
        about = self._file.about
        check_limit("cells", (about.number_rows or 0) * len(about.column_names), str(path))
        super().__init__(path, list(map(as_text, about.column_names)))
        self._stored: dict[str, str] = dict(zip(self.columns, about.column_names, strict=True))
        self._missing = MissingCodes(na)
        self._told: set[Path] = set()

    def read(self, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        if not kinds:
            return pl.DataFrame()
        frame = self._file.columns([self._stored[name] for name in kinds])
        if not len(frame):
            raise NoRows(f"{self.path} has no rows.")
        words = (
            word for column in frame if column.dtype == pl.String for word in column.unique().drop_nulls()
        )
        self._tell_encoding(self._file, [*kinds, *words])
        return pl.DataFrame(
            [self._column(frame[self._stored[name]], kind).alias(name) for name, kind in kinds.items()]
        )

    def place(self, row: int) -> str:
        return f"{self.path}, row {row + 1}"

    def declared_order(self, name: str) -> list[str]:
        """Return the value labels by their codes, if those are numbers."""
        column = self._file.columns([stored := self._stored[name]])[stored]
        labels = self._value_labels(column, self._file.about.original_variable_types[stored] or "")
        if not (labels and column.dtype.is_numeric()):
            return []
        names = _distinct({code: code for code in as_kind(column, "label").drop_nulls().unique()} | labels)
        return [names[code] for code in sorted(names, key=float)]

    def _column(self, column: pl.Series, kind: Kind) -> pl.Series:
        about = self._file.about
        if about.readstat_variable_types[column.name] == "float":
            column = column.cast(pl.Float32)  # pyreadstat has widened it.
        display = about.original_variable_types[column.name] or ""
        labels = self._value_labels(column, display)
        if column.dtype.is_numeric() and (convert := conversion(self._file.program, display, kind)):
            shown = convert(_answered(column, labels).cast(pl.Float64).fill_nan(None))
            return as_kind(self._missing.emptied(shown), kind)
        column = self._missing.emptied(column)
        if not labels:
            return as_kind(column, kind)
        words = as_kind(column, "label").replace(labels)
        return _labelled(column.set(self._missing.found_in(words), None), labels, kind)

    def _value_labels(self, column: pl.Series, display: str) -> dict[str, str]:
        """Return the label of each code that has one."""
        labels: dict[Any, str]
        if self._file.program != "SAS":
            source, labels = self._file, self._file.about.variable_value_labels.get(column.name, {})
        elif is_built_into_sas(display) or self._catalog is None:
            return {}
        else:
            source, labels = self._catalog, _from_catalog(self._catalog, column.name, display)
        self._tell_encoding(source, labels.values())
        return {
            as_text(code): as_text(label) or as_text(code)
            for code, label in labels.items()
            if not (isinstance(code, str) and column.dtype.is_numeric())  # A letter is a missing value.
        }

    @cached_property
    def _catalog(self) -> StatisticalFile | None:
        """The file beside the data in which SAS keeps its value labels."""
        paths = (self.path.with_suffix(".sas7bcat"), self.path.with_name("formats.sas7bcat"))
        return next((StatisticalFile(path, self._file.encoding) for path in paths if path.exists()), None)

    def _tell_encoding(self, file: StatisticalFile, words: Iterable[str]) -> None:
        """Name an encoding that is not Unicode once, if any word depends on it."""
        if file.encoding or file.path in self._told or all(map(str.isascii, words)):
            return
        self._told.add(file.path)
        if not file.own_encoding.upper().startswith("UTF"):
            warn_about_data(f"Read {file.path} as {file.own_encoding}. --encoding names another.")


def _from_catalog(catalog: StatisticalFile, name: str, display: str) -> dict[Any, str]:
    try:
        sets = catalog.about.value_labels
    except InputError as error:
        raise InputError(
            f"Column {name!r} has the format {display}, whose labels are in a catalog. {error} "
            "To read codes in place of labels, move the catalog away."
        ) from error
    return next((labels for key, labels in sets.items() if format_name(key) == format_name(display)), {})


def _labelled(column: pl.Series, labels: dict[str, str], kind: Kind) -> pl.Series:
    """Return labels in place of codes, unless numbers are asked for or some numbers have no label."""
    codes = as_kind(column, "label")
    present, numeric = set(codes.drop_nulls().unique()), column.dtype.is_numeric()
    if kind == "number" or (kind == "any" and numeric and not present <= labels.keys()):
        return _answered(column, labels)
    names = _distinct({code: code for code in present} | labels)
    if renamed := [repr(names[code]) for code in sorted(present) if names[code] != labels.get(code, code)]:
        warn_about_data(f"Kept apart the codes of {column.name!r} that share a label: {first_few(renamed)}.")
    words = codes.replace(names)
    if kind == "label":
        return words
    if not numeric:
        return words.cast(pl.Categorical)
    return words.cast(pl.Enum(list(dict.fromkeys(names[code] for code in sorted(present, key=float)))))


def _distinct(labels: dict[str, str]) -> dict[str, str]:
    """Add the code to each label that another code has too, in any spelling, unless it means empty."""
    spelling = merged(dict.fromkeys(labels.values(), 1.0))
    uses = Counter(spelling[label] for label in labels.values())
    return {
        code: f"{label} ({code})" if uses[spelling[label]] > 1 and label.lower() not in MISSING else label
        for code, label in labels.items()
    }


def _answered(column: pl.Series, labels: dict[str, str]) -> pl.Series:
    """Empty the codes with a label such as "refused"."""
    if not labels:
        return column
    codes = as_kind(column, "label")
    present = sorted(codes.drop_nulls().unique())
    if unanswered := [code for code in present if _NO_ANSWER.fullmatch(folded(labels.get(code, "")))]:
        listed = first_few(f"{code} = {labels[code]!r}" for code in unanswered)
        warn_about_data(f"Took as empty these labelled codes among the numbers of {column.name!r}: {listed}.")
    return column.clone().scatter(codes.is_in(unanswered).arg_true(), None)
