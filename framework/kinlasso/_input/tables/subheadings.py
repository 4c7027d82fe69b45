"""Tells the rows of questions, units or codes under a header from the first rows of data."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from kinlasso._input.cells import DASHES, MISSING, Cells, as_text, is_value

MOST_SUBHEADINGS = 4
_ENOUGH_ROWS = 20

_QUALTRICS = re.compile(r"""\{["']ImportId["']""")

_SURVEYMONKEY = {"Response", "Open-Ended Response"}

_UNIT = re.compile(
    r"[(\[].+[)\]]|[%$€£¥]|EUR|USD|GBP|CHF|°[CF]"
    r"|[kmµμnp]?(g|mol|IU|U)(/\w+)*|[kcm]m|mmHg|bpm|min|(year|month|week|day|hour)s"
)


def count_subheadings(names: Sequence[str], rows: Sequence[Sequence[str]], na: Sequence[str]) -> int:
    """Count the leading rows that describe the columns. `na` holds further codes for a missing value."""
    for count, cells in enumerate(rows[:MOST_SUBHEADINGS], 1):
        if any(map(_QUALTRICS.match, cells)):
            return count
    empty = MISSING | DASHES | {as_text(code).lower() for code in na}
    count = 0
    while count < min(MOST_SUBHEADINGS, len(rows) - 1):
        words = {j: word for j, word in enumerate(map(as_text, rows[count])) if word.lower() not in empty}
        if not _describes(names, words, rows[count + 1 :], empty):
            break
        count += 1
    return count


def with_subheadings(names: Sequence[str], cells: Sequence[str]) -> list[str]:
    """Name the columns that share a heading, or stand under a merged one, by their subheadings too."""
    headings: list[str] = []
    pairs = list(itertools.zip_longest(names, map(as_text, cells), fillvalue=""))
    for j, (name, below) in enumerate(pairs):
        merged = j and not name and below and pairs[j - 1][1] not in ("", headings[-1])
        headings.append(headings[-1] if merged else name)
    shared = Counter(headings)
    return [
        f"{heading} {below}".strip() if heading and shared[heading] > 1 else heading or (below if j else "")
        for j, (heading, (_, below)) in enumerate(zip(headings, pairs, strict=True))
    ]


def _describes(
    names: Sequence[str], words: dict[int, str], rows: Sequence[Sequence[str]], empty: frozenset[str]
) -> bool:
    """Tell whether a row, given as its filled cells by position, describes the rows below it.

    It must hold no number or date, and show more than one stray word would: the header's names again, a
    survey's marks, or words that are out of place in several columns and at home in none.
    """
    heading = dict(enumerate(names))
    if any(is_value(word) and word != heading.get(j) for j, word in words.items()):
        return False
    # A header that is merged down several rows is no level of its column.
    rows = list(itertools.dropwhile(lambda cells: list(map(as_text, cells)) == list(names), rows))
    columns = [
        Cells.of(cell for cell in column if cell.strip().lower() not in empty)
        for column in itertools.zip_longest(*rows, fillvalue="")
    ]
    words = {j: word for j, word in words.items() if j < len(columns) and not is_value(word)}
    new = {j: word for j, word in words.items() if word not in columns[j].words}
    if len(new) < len(words):
        return False
    if any(word == heading.get(j) or word in _SURVEYMONKEY for j, word in new.items()):
        return True
    measured = {j for j, column in enumerate(columns) if column.are_numbers() or column.are_dates()}
    if measured and any(heading.get(j) == "" for j in words if j):
        return True
    above_numbers = {word for j, word in new.items() if j in measured}
    above_levels = {word for j, word in new.items() if 0 < 2 * len(columns[j].words) <= len(columns[j].codes)}
    if any(map(_UNIT.fullmatch, above_numbers)):
        return True
    if above_numbers:
        return len(above_numbers | above_levels) >= 2
    # A few rows do not show all levels, so among those only questions are out of place.
    return sum(len(rows) >= _ENOUGH_ROWS or word.endswith("?") for word in above_levels) >= 3
