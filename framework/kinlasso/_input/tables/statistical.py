"""Reads the files of Stata, SPSS and SAS, with their value labels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from kinlasso._errors import InputError, first_few, warn_about_data
from kinlasso._input.cells import as_text, folded
from kinlasso._input.limits import check_limit
from kinlasso._input.tables.missing import MissingCodes
from kinlasso._input.tables.table import Kind, Table
from kinlasso._input.tables.typed import as_kind

FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
"""For each extension, the program that writes it and pyreadstat's function that reads it."""

_NO_ANSWER = re.compile(
    r".*\b(refus\w*|declined|missing|unknown|don.?t know|do not know|no (answer|response)|inapplicable"
    r"|not (applicable|answered|asked|available|known|stated|measured|recorded))\b.*|n/?a|dk"
)


class StatisticalTable(Table):
    """A table that is read whole. The values that the file declares missing arrive empty."""

    def __init__(self, path: Path, na: Sequence[str], encoding: str | None = None) -> None:
        path.open("rb").close()  # This reports a missing file as usual.
        program, reader = FORMATS[path.suffix.lower()]
        _, about = _read(path, program, reader, metadataonly=True)
        check_limit("cells", (about.number_rows or 0) * len(about.column_names), str(path))
        super().__init__(path, list(map(as_text, about.column_names)))
        frame, _ = _read(path, program, reader)
        if not len(frame):
            raise InputError(f"{path} has no rows.")
        sets = about.value_labels | (_catalog(path) if program == "SAS" else {})
        self._labels = {as_text(name): sets.get(key, {}) for name, key in about.variable_to_label.items()}
        self._columns: dict[str, pl.Series] = dict(zip(self.columns, frame, strict=True))
        self._missing = MissingCodes(na)

    def read(self, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        return pl.DataFrame([self._column(name, kind).alias(name) for name, kind in kinds.items()])

    def batches(self, kinds: Mapping[str, Kind]) -> Iterator[pl.DataFrame]:
        yield self.read(kinds)

    def place(self, row: int) -> str:
        return f"{self.path}, row {row + 1}"

    def _column(self, name: str, kind: Kind) -> pl.Series:
        """Return labels in place of codes, unless numbers are asked for or some numbers have no label."""
        column = self._missing.emptied(self._columns[name])
        if not (
            labels := {as_text(code): as_text(label) for code, label in self._labels.get(name, {}).items()}
        ):
            return as_kind(column, kind)
        codes = as_kind(column, "label")
        words = codes.replace({code: label for code, label in labels.items() if label})
        kept = ~self._missing.found_in(words)
        column, codes, words = (
            one.scatter((~kept).arg_true(), None) for one in (column.clone(), codes, words)
        )
        if kind != "any":
            return words if kind == "label" else as_kind(column, kind)
        present = set(codes.drop_nulls())
        if present <= labels.keys() or not column.dtype.is_numeric():
            if not column.dtype.is_numeric():
                return words.cast(pl.Categorical)
            declared = (labels[code] or code for code in sorted(present, key=float))
            return words.cast(pl.Enum(list(dict.fromkeys(declared))))
        unanswered = [code for code in sorted(present) if _NO_ANSWER.fullmatch(folded(labels.get(code, "")))]
        if unanswered:
            listed = first_few(f"{code} = {labels[code]!r}" for code in unanswered)
            warn_about_data(f"Took as empty these labelled codes among the numbers of {name!r}: {listed}.")
        return column.scatter(codes.is_in(unanswered).arg_true(), None)


def _catalog(path: Path) -> dict[str, Any]:
    """Return the sets of value labels, which SAS keeps in a file beside the data."""
    for catalog in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalog.exists():
            return dict(_read(catalog, "SAS", "read_sas7bcat")[1].value_labels)
    return {}


def _read(path: Path, program: str, reader: str, **options: bool) -> tuple[pl.DataFrame, Any]:
    try:
        import pyreadstat
    except ImportError as error:
        raise InputError(
            f"Reading {path}, a file of {program}, needs: pip install 'kinlasso[readstat]'"
        ) from error
    try:
        frame, about = getattr(pyreadstat, reader)(str(path), output_format="polars", **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path} cannot be read as a file of {program}: {error}. Save it again, or export it as CSV."
        ) from error
    return frame, about
