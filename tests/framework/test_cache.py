import pickle
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from kinlasso_plugins.mechanisms import Offset, Support
from oracle import make_tasks


@dataclass(frozen=True, eq=False)
class Value:
    array: np.ndarray
    parts: tuple = ()


class Undeclared(Value):
    """A subclass can hold state outside the fields."""


@dataclass
class Mutable:
    count: int = 0


class A(NamedTuple):
    x: float = 1.0


class B(NamedTuple):
    x: float = 1.0


def fresh(data, value):
    return object()


def test_equal_values_share_a_result_even_after_a_trip_to_a_worker():
    data, value = make_tasks(), Value(np.arange(3.0), (Offset(), A(), {"kappa": 1}))
    assert data.cached(fresh, value) is data.cached(fresh, pickle.loads(pickle.dumps(value)))
    assert data.cached(fresh, value) is not data.subset(data.task > 0).cached(fresh, value)


@pytest.mark.parametrize(
    "pair",
    [
        (Value(np.zeros(4)), Value(np.zeros((2, 2)))),
        (np.zeros(2), np.zeros(2, np.int64)),
        (A(), B()),
        (Offset(), Support()),
        ({"kappa": 1}, {"delta": 1}),
        (Undeclared(np.zeros(1)), Undeclared(np.zeros(1))),
        (Mutable(), Mutable()),
        (lambda: 0, lambda: 1),
    ],
)
def test_values_that_may_differ_do_not(pair):
    data = make_tasks()
    assert data.cached(fresh, pair[0]) is data.cached(fresh, pair[0]) is not data.cached(fresh, pair[1])
