"""Columns that say whose a row is, rather than what was measured."""

import re

import numpy as np

from kinlasso._data.arrays import Floats, Ints

_PERSON = (
    r"patient|subject|participant|person|individual|respondent|donor|child|infant|student|pupil|customer"
    r"|client|user|employee|worker"
)
_ABBREVIATED = r"pat|pt|subj|usubj|animal|mouse"
"""Without a word such as `id`, these may be a measurement or a species."""
_NUMBER = r"id|no|nr|num|number|code|name|key"
_NAMES_A_PERSON = re.compile(
    rf"{_PERSON}|subj|(.* )?(({_PERSON}|{_ABBREVIATED}) ?({_NUMBER})|mrn|ssn)|id ?({_PERSON}|{_ABBREVIATED})"
    r"|((first|last|full|sur) ?)?name"
)
_NAMES_AN_ID = re.compile(
    r"(.* )?(id|uuid|guid|identifier)|[peru]id|seqn|(id|record|sample|case|row|study) ?(id|no|nr|num|number)"
)
_NAMES_A_TIME = re.compile(r"\b(year|quarter|month|week|day|date|hour|minute|second|time|period|age|t)s?\b")
"""A series or a life table has one row for each value of these, which are measurements all the same."""
_NAMES_A_DATE = re.compile(
    r"((calendar|fiscal|survey|study) )?(year|yr)( ?(month|quarter|week))?|(.* )?(date|datetime|timestamp)"
)
_NAMES_A_BIRTH = re.compile(r"birth|\b(born|dob)\b")
_NAMES_A_PLACE = re.compile(r"\b(county|country|city|town|district|region|state|province|zip|postcode)\b")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_LEAST_VALUES = 10
"""A column of fewer values, such as `drug_id`, holds categories."""
_LEAST_COUNTED = 30


def judge(name: str, cells: Floats, *, is_text: bool, is_uuid: bool) -> tuple[bool, bool]:
    """Tell whether a column is an identifier, and whether rows with the same value belong together.

    Its filled `cells` are numbers, or the numbers of levels.
    """
    count = len(np.unique(cells))
    named = names_an_id(name) and not (cells % 1).any() and count >= _LEAST_VALUES
    labels_rows = is_text and is_mostly_unique(name, count, len(cells))
    # Text such as `doctor_id` can be a category, where numbers would make a meaningless slope.
    is_identifier = is_uuid or labels_rows or (named and (not is_text or names_a_person(name)))
    # A text that hardly ever repeats is a remark or a barcode, and ties no rows together.
    return is_identifier, is_uuid or named or (labels_rows and count < 0.8 * len(cells))


def names_a_person(name: str) -> bool:
    return bool(_NAMES_A_PERSON.fullmatch(_words(name)))


def numbers_a_person(name: str) -> bool:
    """Tell whether a name is such as `patient_id` or `mrn`, and no bare word such as `patient`."""
    return names_a_person(name) and not re.fullmatch(rf"{_PERSON}|name", _words(name))


def names_a_time_or_place(name: str) -> bool:
    return bool(_NAMES_A_TIME.search(_words(name)) or _NAMES_A_PLACE.search(_words(name)))


def names_a_date(name: str, holds_dates: bool) -> bool:
    """Tell whether a column dates the rows, by its cells or by a name such as `year`. A birth does not."""
    return (holds_dates or bool(_NAMES_A_DATE.fullmatch(_words(name)))) and not _NAMES_A_BIRTH.search(
        _words(name)
    )


def names_an_id(name: str) -> bool:
    return names_a_person(name) or bool(_NAMES_AN_ID.fullmatch(_words(name)))


def are_uuids(words: list[str]) -> bool:
    """Tell whether a text column is an identifier by its values, whatever its name."""
    return len(words) >= _LEAST_VALUES and all(map(_UUID.fullmatch, words))


def is_mostly_unique(name: str, n_levels: int, n_cells: int) -> bool:
    """Tell whether a text column has too few rows for each level to be anything but labels of rows."""
    category = n_levels < 2 * _LEAST_VALUES or _NAMES_A_PLACE.search(_words(name))
    return n_levels > max(2, n_cells * (0.8 if category else 0.5))


def counts_the_rows(name: str, cells: Floats) -> bool:
    """Tell whether a column gives each row its own whole number, with few of them skipped or repeated."""
    least = 0.98 * len(cells)
    if len(cells) < _LEAST_COUNTED or not least <= np.ptp(cells) + 1 <= 1.5 * len(cells):
        return False
    return not ((cells % 1).any() or _NAMES_A_TIME.search(_words(name))) and len(np.unique(cells)) >= least


def can_be_groups(cells: Floats | Ints, task: Ints) -> bool:
    """Tell whether an identifier repeats, and divides most tasks, as folds must."""
    values, own = np.unique(cells, return_inverse=True)
    in_task = np.bincount(np.unique(task * len(values) + own) // len(values))
    return len(values) < len(cells) and bool(np.median(in_task[task]) > 1)


def _words(name: str) -> str:
    """Spell `PatientID`, `Patient No.` and `patient#` as words in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no")
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))
