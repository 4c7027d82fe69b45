"""Columns that say whose a row is, rather than what was measured."""

import re

import numpy as np

from kinlasso._data.arrays import Floats, Ints

_PERSON = (
    r"patient|pat|pt|subject|subj|usubj|participant|person|individual|respondent|donor|student|pupil"
    r"|customer|client|user|employee|animal|mouse"
)
_NUMBER = r"id|no|nr|num|number|code|name|key"
_NAMES_A_PERSON = re.compile(
    rf"(?i)({_PERSON})|(.*[\W_])?(({_PERSON})[\W_]?({_NUMBER})|mrn|ssn)|id[\W_]?({_PERSON})"
    r"|((first|last|full|sur)[\W_]?)?name"
)
_NAMES_AN_ID = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|identifier)|id[\W_].*|pid|uid|seqn"
    r"|(record|sample|case|row|study)[\W_]?(id|no|nr|num|number))|.*[a-z]I[dD]"
)
_NAMES_A_TIME = re.compile(
    r"(?i)(.*[\W_])?(year|quarter|month|week|day|date|hour|minute|second|time|period|age|t)s?"
)
"""A series or a life table has one row for each value of these, which are measurements all the same."""
_LEAST_VALUES = 10
"""A column of fewer values, such as `drug_id`, holds categories."""
_LEAST_COUNTED = 30


def names_a_person(name: str) -> bool:
    return bool(_NAMES_A_PERSON.fullmatch(name))


def names_an_id(name: str) -> bool:
    return names_a_person(name) or bool(_NAMES_AN_ID.fullmatch(name))


def is_named_id(name: str, cells: Floats) -> bool:
    """Tell whether a column of numbers, or of the numbers of levels, is an identifier by its name."""
    return names_an_id(name) and not (cells % 1).any() and len(np.unique(cells)) >= _LEAST_VALUES


def is_mostly_unique(n_levels: int, n_cells: int) -> bool:
    """Tell whether a text column has too few rows for each level to be anything but labels of rows."""
    return n_levels > max(2, n_cells * (0.5 if n_levels >= 2 * _LEAST_VALUES else 0.8))


def counts_the_rows(name: str, cells: Floats) -> bool:
    """Tell whether a column gives each row its own whole number, with few of them skipped."""
    if len(cells) < _LEAST_COUNTED or not len(cells) <= np.ptp(cells) + 1 <= 1.5 * len(cells):
        return False
    return not ((cells % 1).any() or _NAMES_A_TIME.fullmatch(name)) and len(np.unique(cells)) == len(cells)


def can_be_groups(cells: Floats, task: Ints) -> bool:
    """Tell whether an identifier repeats, and divides most tasks, as folds must."""
    values, own = np.unique(cells, return_inverse=True)
    in_task = np.bincount(np.unique(task * len(values) + own) // len(values))
    return len(values) < len(cells) and bool(np.median(in_task[task]) > 1)
