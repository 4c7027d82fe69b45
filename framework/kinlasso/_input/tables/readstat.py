"""Calls pyreadstat, and turns its failures into errors that say what to do."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from kinlasso._errors import InputError, first_few

FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
"""For each extension of a table, the program that writes it and pyreadstat's function that reads it."""

_READERS = FORMATS | {".sas7bcat": ("SAS", "read_sas7bcat")}

_ICONV_NAMES = {"mac-roman": "macintosh", "mac-latin2": "mac-centraleurope", "utf-8-sig": "utf-8"}


class _Undecodable(InputError):
    """A file's text is not valid in its encoding."""


@dataclass(frozen=True)
class StatisticalFile:
    """A table or a catalog of Stata, SPSS or SAS. `encoding` overrides the one that it declares."""

    path: Path
    encoding: str | None

    @property
    def program(self) -> str:
        return _READERS[self.path.suffix.lower()][0]

    @cached_property
    def about(self) -> Any:
        """The metadata, as pyreadstat gives it."""
        catalog = self.path.suffix == ".sas7bcat"
        return (self._read() if catalog else self._read(metadataonly=True))[1]

    @cached_property
    def own_encoding(self) -> str:
        """The encoding that the file declares, or else the one that pyreadstat assumes."""
        if self.program == "Stata":
            with self.path.open("rb") as file:
                unicode = re.search(rb"<release>(11[89]|1[2-9]\d)", file.read(40))  # Stata 14 and later
            return "UTF-8" if unicode else "WINDOWS-1252"
        return str(self.about.file_encoding or "UTF-8")

    def columns(self, names: Sequence[str]) -> pl.DataFrame:
        """Read some columns, with dates and times as the numbers that are stored."""
        # pyreadstat selects a repeated name first, and then gives it this ending.
        stored = [*names, *(re.sub(r"_duplicated\d+$", "", name) for name in names)]
        try:
            return self._read(usecols=stored, disable_datetime_conversion=True)[0]
        except _Undecodable as error:
            if faulty := first_few(map(repr, self._undecodable(names))):
                raise InputError(f"{error} The text is in {faulty}, which --drop leaves unread.") from error
            raise

    def _undecodable(self, names: Sequence[str]) -> list[str]:
        """Return the columns whose text is not valid. In Latin-1, each letter stands for one byte."""
        frame, _ = replace(self, encoding="latin-1")._read(usecols=names, disable_datetime_conversion=True)
        faulty = []
        for column in frame.select(pl.col(pl.String)):
            try:
                "\n".join(column.drop_nulls()).encode("latin-1").decode(self.encoding or self.own_encoding)
            except (UnicodeError, LookupError):
                faulty.append(column.name)
        return faulty

    def _read(self, **options: object) -> tuple[pl.DataFrame, Any]:
        try:
            import pyreadstat
        except ImportError as error:
            raise InputError(
                f"Reading {self.path}, a file of {self.program}, needs: pip install 'kinlasso[readstat]'"
            ) from error
        reader = _READERS[self.path.suffix.lower()][1]
        if self.encoding and reader != "read_por":  # A portable file carries its own table of characters.
            options["encoding"] = _iconv_name(self.encoding)
        try:
            frame, about = getattr(pyreadstat, reader)(str(self.path), output_format="polars", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
            raise self._explained(error) from error
        return frame, about

    def _explained(self, error: Exception) -> InputError:
        if "unsupported character set" in str(error):
            which = f"the encoding {self.encoding!r}" if self.encoding else "the encoding that it declares"
            return InputError(
                f"{self.path} cannot be read in {which}. Give --encoding a name that `iconv -l` lists."
            )
        if isinstance(error, UnicodeError) or "requested encoding" in str(error):
            return _Undecodable(
                f"{self.path} has text that is not valid in {self.encoding or 'the expected encoding'}: "
                "it is in another, or a letter was cut in half. Name the encoding with --encoding. "
                "--encoding latin-1 reads any file, but may garble letters outside ASCII."
            )
        return InputError(
            f"{self.path} cannot be read as a file of {self.program}: {error}. "
            "Save it again, or export it as CSV."
        )


def _iconv_name(encoding: str) -> str:
    """Spell one of Python's names, such as latin-1 or euc_kr, as pyreadstat's iconv does."""
    with suppress(LookupError):
        encoding = codecs.lookup(encoding).name.replace("_", "-")
    return _ICONV_NAMES.get(encoding, encoding)
