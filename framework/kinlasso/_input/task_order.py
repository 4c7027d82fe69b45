"""The order of the tasks: the one that the user declares, or else that of the numbers in their labels."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any, Literal, TypeAlias

from kinlasso._errors import InputError, first_few, quoted
from kinlasso._input.labels import Label, as_label, spelt_value
from kinlasso._input.spelling import find_spelt

OrderedBy: TypeAlias = Literal["declaration", "numbers"] | None
"""What gives the order of the tasks a meaning, if anything does."""

_NUMBER = re.compile(
    r"((?:(?<![^\s=:_(\[])[-+−])?"  # After a letter or a digit, a dash is a hyphen.
    r"(?:(?<![0-9][.,])[0-9]+[.,][0-9]+(?![.,]?[0-9])|[0-9]+)"  # 31.01.2020 has no decimals.
    r"(?:e[-+][0-9]{1,3}(?![0-9]))?)"
)
_THOUSANDS = re.compile(r"(?<=[1-9]),(?=[0-9]{3}(?![0-9]))|(?<=[0-9]{2}),(?=[0-9]{3}(?![0-9]))")
_LARGEST_UNIT_FIRST = re.compile(r"\D*((19|20)\d\d(\D+\d\d?)+|\d\d?(:\d\d)+)\D*")
"""Such as 2020-Q1 and 8:30."""
_MONTH_DOT_YEAR = re.compile(r"\D*\d\d?\.(19|20)\d\d\D*")


class Declared(tuple[Any, ...]):
    """The order that a column or a fitted model declares. Unlike `task_order`, it may lack some tasks."""


def arrange(labels: Sequence[Label], order: Any) -> tuple[list[int], OrderedBy]:
    """Return the indices of the labels in the tasks' order. Entries of `order` without rows are skipped."""
    parts = _parts(labels)
    natural = sorted(range(len(labels)), key=lambda k: (parts[k], isinstance(labels[k], str), labels[k]))
    if order is None or (isinstance(order, Declared) and not order):
        is_scale = _are_on_a_scale([labels[k] for k in natural], [parts[k] for k in natural])
        return natural, "numbers" if is_scale else None
    found = find_spelt(order, labels)
    listed = Counter(k for k in found if k is not None)
    lacking = [k for k in natural if k not in listed]
    if not isinstance(order, Declared):
        if repeated := [quoted(labels[k]) for k, count in listed.items() if count > 1]:
            raise InputError(f"task_order names {first_few(repeated)} more than once.")
        if lacking:
            idle = first_few(quoted(as_label(one)) for one, k in zip(order, found, strict=True) if k is None)
            raise InputError(
                f"task_order must name every task, but lacks {first_few(quoted(labels[k]) for k in lacking)}."
                + f" It names {idle}, of which there are no rows." * bool(idle)
            )
    return [*listed, *lacking], None if lacking else "declaration"


def _parts(labels: Sequence[Label]) -> list[list[Any]]:
    """Split each label into text, a number, text and so on. Moments are compared in UTC."""
    moments = [one for one in map(spelt_value, labels) if isinstance(one, str)]
    return list(map(_split, moments if len(moments) == len(labels) else labels))


def _split(label: Label) -> list[Any]:
    if not isinstance(label, str):
        return ["", Decimal(label), ""]
    parts: list[Any] = _NUMBER.split(_THOUSANDS.sub("", label))
    parts[1::2] = [Decimal(number.replace("−", "-").replace(",", ".")) for number in parts[1::2]]
    return parts


def _are_on_a_scale(labels: Sequence[Label], parts: Sequence[list[Any]]) -> bool:
    """Tell whether sorted labels differ only in numbers that leave no doubt of their order.

    "2 days" and "1 week" do not, and neither do "Q1 2021" and "Q2 2020".
    """
    words = list(map(str, labels))
    if all(isinstance(spelt_value(label), str) for label in labels):
        return True
    if len({tuple(own[::2]) for own in parts}) > 1 or any(a == b for a, b in pairwise(parts)):
        return False
    if all(map(_LARGEST_UNIT_FIRST.fullmatch, words)):
        return True
    all_rise = all(a <= b for pair in pairwise(parts) for a, b in zip(*pair, strict=True))
    return all_rise and not all(map(_MONTH_DOT_YEAR.fullmatch, words))
