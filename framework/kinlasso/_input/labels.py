"""Labels of tasks, classes and groups of rows: one for each value, in any container. Text stays as it is."""

import contextlib
import datetime
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Ints
from kinlasso._data.arrays import Label as Label
from kinlasso._errors import InputError, nearest
from kinlasso._input.values import as_array, as_scalar

Layout: TypeAlias = Literal["single", "long", "wide"]
"""`fit` had one task ("single"), a task label per row ("long"), or a column of y per task ("wide")."""

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,39})(\.[0-9]{1,40})?([eE][-+][0-9]{1,3})?")
"""Codes such as 007, +1 and 1E5 are not numbers."""
_DECIMAL_COMMA = re.compile(r",(?![0-9]{3}$)")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}(-[0-9]{2}([T ][0-9:.]{2,18}(?P<zone>Z|[-+][0-9:]{2,5})?)?)?")
_DURATION = re.compile(r"(?:(-?[0-9]{1,9}) days?,? \+?)?([0-9]{1,2}):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)")


def as_vector(values: Any, name: str, length: int) -> NDArray[Any]:
    """Return one value per row, from a list, an array or a series, in the form that `as_array` gives."""
    array = as_array(values)
    if array.shape not in ((length,), (length, 1)):
        raise InputError(
            f"{name} must have one value for each of X's {length} rows, but has shape {array.shape}."
        )
    return array.ravel()


def factorise(values: NDArray[Any]) -> tuple[tuple[Label, ...], Ints]:
    """Return the distinct labels, sorted, and each value's index among them, or −1 if it is empty."""
    values = as_array(values)
    if values.dtype == object:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], dtype=np.intp)
        found = list(map(as_label, seen))
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        found = list(map(as_label, distinct))
    labels = sorted({label for label in found if label is not None}, key=lambda v: (isinstance(v, str), v))
    place = {label: k for k, label in enumerate(labels)}
    return tuple(labels), np.array([-1 if label is None else place[label] for label in found], np.intp)[codes]


def as_label(value: Any) -> Label | None:
    """Return the label of a value, or None if it is empty. Whole numbers are integers, and dates ISO text."""
    value = as_scalar(value)
    if isinstance(value, np.float32 | np.float16) and not float(value).is_integer():
        return as_label(float(str(value)))  # Widening would turn 0.1 into 0.10000000149.
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, str):
        return value or None
    if isinstance(value, Decimal):
        return _of_decimal(value)
    if isinstance(value, float):
        return None if np.isnan(value) else int(value) if value.is_integer() else value
    return value if isinstance(value, int | None) else str(value)


def _of_decimal(value: Decimal) -> Label:
    """Return a number, or text if a float would lose digits and so merge two labels."""
    if value.is_finite() and abs(value.adjusted()) > 308:
        return str(value)
    if value.is_finite() and value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else f"{value:f}".rstrip("0")


def places(wanted: Iterable[Any], labels: Sequence[Label]) -> list[int | None]:
    """Return each wanted label's index in `labels`, or None.

    A label that is not there as it is spelt finds the only one of its value, so "1.50" finds 1.5. As text may
    be a code, "1.50" finds the text "1.5" only if all labels spell different values.
    """
    index: dict[Any, int] = {str(label): k for k, label in enumerate(labels)}
    index.update({label: k for k, label in enumerate(labels)})
    asked = list(map(as_label, wanted))
    found = [index.get(label, index.get(str(label))) for label in asked]
    if None not in found:
        return found
    values = list(map(spelt_value, labels))
    counts = Counter(values)
    by_value = {value: k for k, value in enumerate(values) if value is not None and counts[value] == 1}

    def alike(label: Label | None) -> int | None:
        value = None if label is None else spelt_value(label)
        if (k := by_value.get(value)) is None:
            year = value.removesuffix("-01-01") if isinstance(value, str) else None
            # An older model may know a `datetime64[Y]` by its year.
            return labels.index(year) if year and year in labels else None
        codes = isinstance(label, str) and isinstance(labels[k], str) and not isinstance(value, str)
        return None if codes and len(by_value) < len(labels) else k

    return [alike(label) if k is None else k for label, k in zip(asked, found, strict=True)]


def spelt_value(label: Label) -> Any:
    """Return the number, the truth or the moment in UTC that a label spells, or None if it spells none."""
    if isinstance(label, float):
        narrow = np.float32(label if abs(label) < 2**24 else 0)
        return as_label(narrow) if float(narrow) == label else label
    if not isinstance(label, str):
        return label
    digits = _DECIMAL_COMMA.sub(".", label)  # An older model may have kept a file's decimal comma.
    if _NUMBER.fullmatch(digits):
        number = _of_decimal(Decimal(digits))
        return Decimal(digits) if isinstance(number, str) else spelt_value(number)
    if parts := _DURATION.fullmatch(label):
        days, hours, minutes, seconds = map(float, parts.groups("0"))
        return spelt_value(as_scalar(datetime.timedelta(days, seconds, minutes=minutes, hours=hours)))
    if date := _DATE.fullmatch(label):
        with contextlib.suppress(ValueError):
            zone = date["zone"] or ""
            ahead = datetime.time.fromisoformat(f"00:00{zone}").utcoffset() or datetime.timedelta()
            local = np.datetime64(label.removesuffix(zone))
            return as_scalar(local - np.timedelta64(int(ahead.total_seconds()), "s"))
    return {"true": True, "false": False}.get(label.lower())


def find_tasks(wanted: Any, labels: Sequence[Label], setting: str) -> Ints:
    """Return the indices of the tasks that an argument names, by one label or by several."""
    wanted = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else list(wanted)
    found = places(wanted, labels)
    if None in found:
        wrong = wanted[found.index(None)]
        raise InputError(f"{setting} names the task {wrong!r}, which has no rows.{nearest(wrong, labels)}")
    return np.array(found, dtype=np.intp)


def label_array(labels: Sequence[Label]) -> NDArray[Any]:
    """Return labels as an array, in which numbers stay numbers even beside strings."""
    array = np.array(labels, dtype=object if any(isinstance(label, str) for label in labels) else None)
    return array if array.tolist() == list(labels) else np.array(labels, dtype=object)
