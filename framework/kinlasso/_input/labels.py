"""Labels of tasks, classes and groups of rows: strings or numbers, kept as they were given."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Ints
from kinlasso._errors import InputError, nearest

Label: TypeAlias = str | int | float | bool
Layout: TypeAlias = Literal["single", "long", "wide"]
"""`fit` had one task ("single"), a task label per row ("long"), or a column of y per task ("wide")."""


def as_vector(values: Any, name: str, length: int) -> NDArray[Any]:
    """Return one value per row, from a list, an array or a series. Empty cells are None or NaN."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and series.null_count():
        values = [None if empty else v for v, empty in zip(series.to_list(), series.is_null(), strict=True)]
    # NumPy would turn a list of numbers and words into words.
    array = np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)
    if array.shape not in ((length,), (length, 1)):
        raise InputError(
            f"{name} must have one value for each of X's {length} rows, but has shape {array.shape}."
        )
    return array.ravel()


def factorise(values: NDArray[Any]) -> tuple[tuple[Label, ...], Ints]:
    """Return the distinct labels, sorted, and each value's index among them, or −1 if it is empty."""
    if values.dtype == object:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], dtype=np.intp)
        found = [_plain(value) for value in seen]
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        found = [_plain(value) for value in distinct]
    labels = sorted({label for label in found if label is not None}, key=lambda v: (isinstance(v, str), v))
    place = {label: k for k, label in enumerate(labels)}
    return tuple(labels), np.array([-1 if label is None else place[label] for label in found], np.intp)[codes]


def _plain(value: Any) -> Label | None:
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, str):
        return value or None
    if isinstance(value, float):
        return None if np.isnan(value) else int(value) if value.is_integer() else value
    return value if isinstance(value, int | None) else str(value)


def places(wanted: Iterable[Any], labels: Sequence[Label]) -> list[int | None]:
    """Return each wanted label's index in `labels`, or None. The text "7" matches the label 7."""
    index: dict[Any, int] = {str(label): k for k, label in enumerate(labels)}
    index.update({label: k for k, label in enumerate(labels)})
    return [index.get(label, index.get(str(label))) for label in map(_plain, wanted)]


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
    return np.array(labels, dtype=object if any(isinstance(label, str) for label in labels) else None)
