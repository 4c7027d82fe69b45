"""What a cell of text means: nothing, a number or a word."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinlasso._core.arrays import Bools, Floats, Ints

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", ".", "-", "–", "—"})
"""How R, Excel, pandas, SQL, Weka, SAS and people write an empty cell, in lower case."""

TRUTHS = {"true": 1.0, "false": 0.0}

DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d?[- ][A-Za-z]{3,9}[- ](\d\d){1,2}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([T ]\d\d?:.*)?"
)


@dataclass(frozen=True, eq=False)
class Cells:
    """A column of text, as its distinct words and each row's index into them, -1 where it is empty."""

    words: list[str]
    codes: Ints

    @classmethod
    def of(cls, values: Iterable[object]) -> "Cells":
        seen: dict[str, int] = {}
        codes = [
            -1 if (word := as_text(value)).lower() in MISSING else seen.setdefault(word, len(seen))
            for value in values
        ]
        return cls(list(seen), np.array(codes, np.intp))

    @cached_property
    def numbers(self) -> Floats:
        """Each row's number; NaN where it is empty or a word."""
        return np.array([*map(_as_number, self.words), np.nan])[self.codes]

    @property
    def filled(self) -> Bools:
        return self.codes >= 0

    @property
    def strays(self) -> Ints:
        """The rows that hold something other than a number."""
        return np.flatnonzero(self.filled & np.isnan(self.numbers))


def as_text(value: object) -> str:
    """One spelling of a value, so that the level 1 is the same in a column that holes have made float."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


def _as_number(word: str) -> float:
    if "_" in word:  # Python reads the label 1_2 as twelve
        return math.nan
    try:
        return float(word)
    except ValueError:
        return TRUTHS.get(word.lower(), math.nan)
