"""Reading a cell of text as a missing value, a number or a word."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._input.labels import as_label

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
"""R, Excel, pandas, SQL and Weka write a missing value in these ways, here in lower case."""

DASHES = frozenset({".", "-", "–", "—"})
"""A dash is a missing value among numbers, but a level among words, as in a column of + and -."""

_FORMATTED_NUMBER = re.compile(r"[-+−($€£¥\s]*[.,]?\d[\d.,'’\s]*([-%$€£)]|[eE][-+]?\d+)?")

TRUTHS = {"true": 1.0, "false": 0.0}

_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d?[- ][A-Za-z]{3,9}[- ](\d\d){1,2}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([T ]\d\d?:.*)?"
)

_TIME = re.compile(
    r"([01]?\d|2[0-4])(:[0-5]\d(:[0-5]\d([.,]\d+)?)?(\s?[AP]\.?M\.?|Z|[-+]\d\d:?\d\d)?|\s?[AP]\.?M\.?)",
    re.IGNORECASE,
)

_TITRE = re.compile(r"[<>≤≥]?1:\d+")


@dataclass(frozen=True, eq=False)
class Cells:
    """A column of text, as its distinct words and each row's index into them, -1 where it is empty."""

    words: list[str]
    codes: Ints

    @classmethod
    def of(cls, values: Iterable[object]) -> "Cells":
        seen: dict[str, int] = {}

        def code(value: object) -> int:
            return -1 if (word := as_text(value)).lower() in MISSING else seen.setdefault(word, len(seen))

        of_text = cache(code)  # Most words repeat.
        codes = [of_text(value) if type(value) is str else code(value) for value in values]
        return cls(list(seen), np.array(codes, np.intp))

    @cached_property
    def numbers(self) -> Floats:
        """Each row's number, or NaN if the cell is empty or a word."""
        return np.array([*map(_as_number, self.words), np.nan])[self.codes]

    @property
    def filled(self) -> Bools:
        return self.codes >= 0

    @property
    def strays(self) -> Ints:
        """The rows that hold something other than a number."""
        return np.flatnonzero(self.matching(lambda word: word not in DASHES) & np.isnan(self.numbers))

    def matching(self, test: Callable[[str], object]) -> Bools:
        """Return a mask of the rows that are not empty and whose word passes a test."""
        return np.array([*(bool(test(word)) for word in self.words), False])[self.codes]

    def are_dates(self) -> bool:
        """Tell whether most cells are dates or times of day. Titres such as 1:20 and 1:40 are neither."""
        times = self.matching(_TIME.fullmatch)
        times &= (times & ~self.matching(_TITRE.fullmatch)).any()
        return 2 * int((times | self.matching(_DATE.fullmatch)).sum()) > int(self.filled.sum())

    def are_numbers(self) -> bool:
        """Tell whether at least half of the cells are meant as numbers, counting unreadable ones like 12%."""
        meant = ~np.isnan(self.numbers) | self.matching(_FORMATTED_NUMBER.fullmatch)
        return bool(meant.any() and meant.sum() >= (~meant[self.strays]).sum())


def as_text(value: object) -> str:
    """Spell a value in one way, so that the level 1 stays "1" where missing values made a column float."""
    label = value if isinstance(value, str) else as_label(value)
    return "" if label is None else unicodedata.normalize("NFC", str(label).strip())


def folded(word: str) -> str:
    """Normalise a word's case and character width, and drop surrounding spaces and a final full stop."""
    return unicodedata.normalize("NFKC", word).casefold().strip().removesuffix(".")


def _as_number(word: str) -> float:
    if "_" in word:  # Python reads the label 1_2 as twelve
        return math.nan
    try:
        return float(word.replace("−", "-"))
    except ValueError:
        return TRUTHS.get(word.lower(), math.nan)
