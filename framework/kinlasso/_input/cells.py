"""Reading a cell of text as a missing value, a number or a word, and a column as numbers."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError
from kinlasso._input.labels import as_label

SPREADSHEET_ERRORS = frozenset(
    {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"}
    | {"#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data", "err:502"}
    | {"#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#nom?", "#nombre!", "#n/b", "#deel/0!", "#waarde!"}
    | {"#n/d", "#¡div/0!", "#¡valor!", "#¡ref!", "#¡num!", "#¿nombre?", "#valor!", "#valore!", "#rif!"}
    | {"#nome?", "#núm!", "#н/д", "#дел/0!", "#знач!", "#ссылка!", "#имя?", "#число!"}
)
"""What a formula that fails leaves in a CSV file, in lower case. Excel translates these."""

MISSING = frozenset({"", "na", "n/a", "<na>", "nan", "null", "?"}) | SPREADSHEET_ERRORS
"""R, pandas, SQL, Weka and spreadsheets write a missing value in these ways, here in lower case."""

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

_BAND = re.compile(r"\d\s*([-–:]|to)\s*\d")

BEYOND_LIMIT = re.compile(
    r"[<>≤≥＜＞]=?\s*([-−]?[.,]?\d.*|[a-z]{2,4})"
    r"|n\.?d\.?|b[dq]l|bl?lo?[dq]|not detected|undetect\w+|below .+",
    re.IGNORECASE,
)
"""A laboratory's result outside the range that it can measure, such as <1.1, <LOD or ND."""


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

    def within(self, rows: Bools | bool) -> "Cells":
        """Return the column with the cells of all other rows empty."""
        return self if np.all(rows) else Cells(self.words, np.where(rows, self.codes, -1))

    @cached_property
    def numbers(self) -> Floats:
        """Each row's number, or NaN if the cell is empty or a word."""
        return np.array([*map(as_number, self.words), np.nan])[self.codes]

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
        """Tell whether the cells are meant as numbers, counting unreadable ones like 12%.

        They are if half of them are numbers, or if a few words stand among many different numbers. Results
        such as <1.1 do not count against that, except beside bands such as 18-65.
        """
        meant = ~np.isnan(self.numbers) | self.matching(_FORMATTED_NUMBER.fullmatch)
        if not meant.any():
            return False
        others = ~meant & self.matching(lambda word: word not in DASHES)
        if not (others & self.matching(_BAND.search)).any():
            others &= ~self.matching(BEYOND_LIMIT.fullmatch)
        numbers, words = (len(np.unique(self.codes[rows])) for rows in (meant, others))
        return bool(meant.sum() >= others.sum() or numbers >= 10 * words)


def is_value(word: str) -> bool:
    """Tell whether a word is a number, in any format, a truth value, a date or a time."""
    patterns = (_FORMATTED_NUMBER, BEYOND_LIMIT, _DATE, _TIME)
    return not math.isnan(as_number(word)) or any(pattern.fullmatch(word) for pattern in patterns)


def as_text(value: object) -> str:
    """Spell a value in one way, so that the level 1 stays "1" where missing values made a column float."""
    label = value if isinstance(value, str) else as_label(value)
    return "" if label is None else unicodedata.normalize("NFC", str(label).strip())


def folded(word: str) -> str:
    """Normalise a word's case and character width, and drop surrounding spaces and a final full stop."""
    return unicodedata.normalize("NFKC", word).casefold().strip().removesuffix(".")


def as_number(word: str) -> float:
    if "_" in word:  # Python reads the label 1_2 as twelve
        return math.nan
    try:
        return float(word.replace("−", "-"))
    except ValueError:
        return TRUTHS.get(word.lower(), math.nan)


def as_numbers(values: NDArray[Any], name: str) -> Floats:
    """Return a column as float64, with NaN where it is empty."""
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported, but {name} is complex.")
    if values.dtype.kind in "fiub":
        numbers = values.astype(np.float64)
    else:
        cells = Cells.of(values.tolist())
        if values.dtype.kind == "M" or cells.are_dates():
            raise InputError(
                f"{name} must hold numbers, but holds dates. Subtract the date from which time counts, such"
                " as that of diagnosis: a duration is read in days."
            )
        if len(cells.strays):
            row = cells.strays[0]
            raise InputError(
                f"{name} must hold numbers, but row {row} (counting from 0) has {values[row]!r}."
            )
        numbers = cells.numbers
    refuse(np.isinf(numbers), numbers, f"{name} contains infinity")
    return numbers


def refuse(wrong: NDArray[np.bool_], values: NDArray[Any], fault: str, advice: str = "") -> None:
    """Raise an error that names the first wrong row, if there is one."""
    if wrong.any():
        row = int(np.argmax(wrong))
        raise InputError(f"{fault}: row {row} (counting from 0) has {values[row]:g}. {advice}".rstrip())
