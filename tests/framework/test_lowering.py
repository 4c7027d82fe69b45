"""Compiled code takes shortcuts past numba's own. Each must give what Python and numpy give."""

import itertools
import math
import sys
from typing import NamedTuple

import numpy as np
import pytest

from kinlasso.plugin import compiled

ENDS = -9, -3, -1, 0, 2, 4, 9


def layouts():
    table = np.arange(96.0).reshape(8, 12)
    return table[:4, :6].copy(), np.asfortranarray(table[:4, :6]), table[::-2, ::2]


def views(x, a, b):
    return x[a:b], x[:, a:], x[-1, :b], x[a:b, a % 6 - 3], x[1:, a:b][:, ::-1], x[a:b].size, len(x[a:b].T)


def write(x, a, b):
    x[a % 4 - 2, b % 6 - 3] += 100
    x[-1, a:b] = -1
    x[a:b, 2] = True
    x[:1, a:b] = 0.5


@pytest.mark.parametrize("x", layouts(), ids=["C", "Fortran", "strided"])
def test_indices_and_slices_are_numpys(x):
    fast_views, fast_write = compiled(views), compiled(write)
    for a, b in itertools.product(ENDS, ENDS):
        for found, expected in zip(fast_views(x, a, b), views(x, a, b), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
        expected = x.copy()
        write(expected, a, b)
        fast_write(x, a, b)
        np.testing.assert_array_equal(x, expected)


def test_ranges_are_pythons():
    def counted(a, b):
        found = [i for i in range(a, b)]  # noqa: C416
        for span in (range(b), range(a, b, 3), range(a, b, -2)):
            for i in span:
                found.append(i)
        return found

    fast = compiled(counted)
    assert all(fast(a, b) == counted(a, b) for a, b in itertools.product(ENDS, ENDS))


def test_min_and_max_are_pythons():
    def extremes(x, y, i):
        return min(x, y), max(x, y), min(i, x), max(y, i), min(i, 1), max(-1, i), i // 2, i % 3

    fast, numbers = compiled(extremes), (-1.5, 2.0, math.inf, math.nan)
    for case in itertools.product(numbers, numbers, ENDS):
        np.testing.assert_array_equal(fast(*case), extremes(*case))


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray


def test_arrays_live_as_long_as_their_views_and_no_longer():
    @compiled
    def parts(pair, fresh):
        left, _ = pair
        row = pair.right[1:]
        either = np.full(3, 7.0)[1:] if fresh else left[1:]
        return row[1:], either, (left, row)[0]

    pair = Pair(np.arange(3.0), np.arange(4.0))
    before = [sys.getrefcount(array) for array in pair]
    results = [parts(pair, fresh) for fresh in (True, False, True)]
    assert [[part.tolist() for part in result] for result in results[:2]] == [
        [[2, 3], [7, 7], [0, 1, 2]],
        [[2, 3], [1, 2], [0, 1, 2]],
    ]
    assert sys.getrefcount(pair.right) > before[1] + 1
    del results
    assert [sys.getrefcount(array) for array in pair] == before
