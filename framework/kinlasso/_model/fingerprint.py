"""A sketch of a table, by which a large part of it is recognised, and which says nothing of a lone row.

This is banded MinHash (Broder, 1997). Each band picks three rows by their hashes and keeps one byte of their
sum. Two tables with a share J of their rows in common agree in a share J³ of the bands, and otherwise by
chance. To anyone who lacks one of its three rows, a band's byte is uniform.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from kinlasso._data.arrays import Floats, Ints, Matrix
from kinlasso._input.labels import Label
from kinlasso._input.observations import ONLY_TASK

Keys = NDArray[np.uint64]

BANDS, ROWS_IN_BAND = 512, 3
FALSE_ALARM = 1e-6
"""The chance that new rows pass for training rows."""
FEWEST_ROWS, MOST_TWINS = 10, 0.2
"""A table gets no fingerprint with fewer rows, or more twins for each: others could then guess its rows."""
_GRAIN = 3e-5
"""Rows are equal if they differ by about this share of each range, as after writing six digits to a file."""
_FREQUENCIES = np.array([0.7, 1.1, 1.7, 2.3])


@dataclass(frozen=True)
class Fingerprint:
    """The sketch of some observations' features and tasks, with a check of their outcomes."""

    rows: int
    """The number of rows that equal no row of another group. Only those are sketched."""
    twins: int
    """The number of rows that equal just one such row, which tells how often rows agree by chance."""
    bands: bytes
    check: tuple[int, ...]
    """Eight rounded sums over all bands of a wave in their rows' outcomes, with the band's hash as phase."""

    def __post_init__(self) -> None:
        if self.rows < 1 or self.twins < 0 or (len(self.bands), len(self.check)) != (BANDS, 8):
            raise ValueError("its fingerprint is incomplete")

    @classmethod
    def of(cls, keys: Keys, outcome: Floats, unit: Ints) -> Self | None:
        """Sketch observations, from their `row_keys`, their standardised outcomes and their groups."""
        order = np.lexsort((unit, keys))
        copy = np.r_[False, (np.diff(keys[order]) == 0) & (np.diff(unit[order]) == 0)]
        distinct, counts = np.unique(keys[order][~copy], return_counts=True)
        rows, twins = int((counts == 1).sum()), 2 * int((counts == 2).sum())
        if rows < max(FEWEST_ROWS, twins / MOST_TWINS, 0.7 * len(distinct)):
            return None
        alone = np.isin(keys, distinct[counts == 1])
        bands, check = _sketch(keys[alone], outcome[alone], rows)
        return cls(rows, twins, bands.tobytes(), tuple(check.round().astype(int).tolist()))

    def matches(self, keys: Keys, outcome: Floats) -> bool:
        """Tell whether observations share more rows with the sketched ones than chance can explain."""
        rows = len(np.unique(keys))
        if rows < ROWS_IN_BAND or not 0.1 < rows / self.rows < 10:
            return False
        bands, check = _sketch(keys, outcome, self.rows)
        agreeing = int((bands == np.frombuffer(self.bands, np.uint8)).sum())
        # By Good and Turing's rule, a new table meets about as many sketched rows as there were twins.
        expected = rows * (self.twins + 1) / self.rows
        shared = min(expected + 3 * np.sqrt(expected) + 3, rows, self.rows)
        chance = min((shared / (rows + self.rows - shared)) ** ROWS_IN_BAND + 1 / 256, 1)
        if special.bdtrc(agreeing - 1, BANDS, chance) > FALSE_ALARM:
            return False
        # Each band that differs adds a variance of 1 to each sum. A design that is run again, with the same
        # features and new outcomes, adds that for all bands. The constant allows for a corrected cell.
        allowed = 200 + special.chdtri(len(check), FALSE_ALARM) * (BANDS - agreeing)
        return bool(((check - self.check) ** 2).sum() <= allowed)


def row_keys(X: Matrix, low: Floats, high: Floats, row: Ints, task: Ints, tasks: Sequence[Label]) -> Keys:
    """Hash each observation's task and features. Rounding a few sums of them changes few rows' keys."""
    features = len(low)
    directions = _uniform(_mixed(np.arange(1, 3 * features + 1, dtype=np.uint64))).reshape(features, 3) - 0.5
    directions *= np.divide(2, high - low, out=np.zeros(features), where=high > low)[:, None]
    sums = (X @ directions - low @ directions)[row] / (_GRAIN * np.sqrt(features))
    names = [0 if label == ONLY_TASK else zlib.crc32(ascii(label).encode()) for label in tasks]
    keys = np.array(names, np.uint64)[task]
    for column in np.round(sums).T + 0.0:  # Adding 0.0 turns -0.0 into 0.0.
        keys = _mixed(_mixed(keys) + np.ascontiguousarray(column).view(np.uint64))
    return keys


def _sketch(keys: Keys, outcome: Floats, size: int) -> tuple[NDArray[np.uint8], Floats]:
    """Return the bands and the check. A band takes the rows that follow a fixed point on a ring of hashes.

    One ring serves as many bands as lie far apart in a table of `size` rows.
    """
    keys, same = np.unique(keys, return_inverse=True)
    outcome = np.bincount(same, outcome) / np.bincount(same)
    per_ring = min(2 ** max(size.bit_length() - 6, 0), BANDS)
    points = np.arange(per_ring, dtype=np.uint64) * np.uint64((2**64 - 1) // per_ring)
    rings = _mixed(keys + _mixed(np.arange(1, BANDS // per_ring + 1, dtype=np.uint64))[:, None])
    order = np.argsort(rings, axis=1)
    starts = np.array([ring.searchsorted(points, sorter=own) for ring, own in zip(rings, order, strict=True)])
    ring = np.arange(len(rings))[:, None, None]
    picked = order[ring, (starts[..., None] + np.arange(ROWS_IN_BAND)) % len(keys)]
    band, total = _mixed(rings[ring, picked].sum(axis=2)).ravel(), outcome[picked].sum(axis=2).ravel()
    phase = 2 * np.pi * _uniform(_mixed(np.add.outer(band, np.arange(len(_FREQUENCIES), dtype=np.uint64))))
    waves = np.exp(1j * (phase + total[:, None] * _FREQUENCIES)).sum(axis=0)
    return band.astype(np.uint8), np.r_[waves.real, waves.imag]


def _mixed(keys: Keys) -> Keys:
    """Scramble 64-bit words by SplitMix64's finaliser, which unlike numpy's generators can never change."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys ^ keys >> np.uint64(31)


def _uniform(keys: Keys) -> Floats:
    return np.asarray(keys / 2.0**64)
