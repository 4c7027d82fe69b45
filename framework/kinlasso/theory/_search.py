"""Minimisation over a space of hyperparameters and λ: a grid, then L-BFGS-B from its best local minima."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize

from kinlasso._data.arrays import Floats
from kinlasso._interfaces.hyperparameters import Params, Range, Space

Errors = Callable[[Params, Floats], Floats]
"""A function that gives the errors at one point of a space, along a path of λ."""

LARGEST_FINITE = 1e9
"""An axis that is declared to reach infinity ends here, and infinity is tried separately."""
STARTS = 3
"""L-BFGS-B starts from at most this many local minima on each face of the space."""
WORST_START = 1.25
"""A local minimum this many times above the least error found is not used as a start."""
TIE = 1 + 1e-9
"""Errors closer than this differ by rounding, and the one found first is kept."""


class Minimum(NamedTuple):
    error: float
    params: Params
    lam: float


class _Axis(NamedTuple):
    """A hyperparameter's finite values. A log scale is that of x + shift, so that it can reach 0."""

    grid: list[float]
    low: float
    high: float
    log: bool = False
    shift: float = 0.0

    def position(self, value: float) -> float:
        return math.log(value + self.shift) if self.log else value

    def value(self, position: float) -> float:
        if position <= self.position(self.low):  # Exactly, which the logarithm's round trip is not.
            return self.low
        return math.exp(position) - self.shift if self.log else position


def minimise(errors: Errors, space: Space, path: Range | float) -> Minimum:
    """Find the least error over the space and λ. It is infinite if `errors` gave nothing but NaN."""
    lambdas = _axis(path) if isinstance(path, Range) else _Axis([path], path, path)
    starts = [start for face in _faces(space) for start in _local_minima(errors, face, lambdas)]
    best = Minimum(math.inf, {}, math.nan)
    for start, face in sorted(starts, key=lambda pair: pair[0].error):
        if start.error < WORST_START * best.error:
            found = _descend(errors, face, lambdas, start)
            best = found if found.error * TIE < best.error else best
    if isinstance(path, Range) and math.inf in path.grid and best.error < math.inf:
        unchanged = float(errors(best.params, np.array([math.inf]))[0])
        best = Minimum(unchanged, best.params, math.inf) if unchanged < TIE * best.error else best
    return best


def _axis(span: Range) -> _Axis:
    """Make an axis from the least to the greatest value that a range names, in its grid or as a bound."""
    assert span.low is not None
    assert span.high is not None
    grid = sorted(float(value) for value in span.grid if value < math.inf)
    low, high = min([span.low, *grid]), min(max(span.high, *span.grid, span.low), LARGEST_FINITE)
    return _Axis(grid or [span.low], low, high, span.log, span.low if low == 0 else 0.0)


def _faces(space: Space) -> Iterator[dict[str, _Axis]]:
    """Yield the connected parts of a space. Each value that no interval reaches is a part of its own."""

    def parts(span: Range | float) -> list[_Axis]:
        if not isinstance(span, Range):
            return [_Axis([span], span, span)]
        if span.low is None or span.high is None:
            return [part for value in span.grid for part in parts(value)]
        axis = _axis(span)
        whole = axis._replace(grid=sorted({*axis.grid, float(span.high)}))
        return [whole, *parts(math.inf)] if math.inf in span.grid else [whole]

    for axes in itertools.product(*map(parts, space.values())):
        yield dict(zip(space, axes, strict=True))


def _local_minima(
    errors: Errors, face: dict[str, _Axis], lambdas: _Axis
) -> Iterator[tuple[Minimum, dict[str, _Axis]]]:
    """Yield the lowest grid points that are no higher than their neighbours along any axis."""
    grids = [axis.grid for axis in face.values()]
    points = [dict(zip(face, values, strict=True)) for values in itertools.product(*grids)]
    path = np.array(lambdas.grid[::-1])
    table = np.nan_to_num([errors(point, path) for point in points], nan=math.inf)
    least = table.min(axis=1)
    shaped = least.reshape([*map(len, grids), 1])
    around = ndimage.minimum_filter(shaped, footprint=ndimage.generate_binary_structure(shaped.ndim, 1))
    minima = np.flatnonzero(shaped <= around)
    for k in minima[np.argsort(least[minima], kind="stable")][:STARTS]:
        yield Minimum(float(least[k]), points[k], float(path[table[k].argmin()])), face


def _descend(errors: Errors, face: dict[str, _Axis], lambdas: _Axis, start: Minimum) -> Minimum:
    axes, values = [*face.values(), lambdas], [*start.params.values(), start.lam]
    free = {i: axis for i, axis in enumerate(axes) if axis.low < axis.high}

    def at(positions: Floats) -> Minimum:
        for (i, axis), position in zip(free.items(), positions.tolist(), strict=True):
            values[i] = axis.value(position)
        params = dict(zip(face, values, strict=False))
        return Minimum(float(errors(params, np.array(values[-1:]))[0]), params, values[-1])

    def height(positions: Floats) -> float:
        error = at(positions).error
        return math.log(error / start.error) if error > 0 else 1.0  # An unsolved point counts as much worse.

    if not free:
        return start
    found = optimize.minimize(
        height,
        [axis.position(values[i]) for i, axis in free.items()],
        method="L-BFGS-B",
        bounds=[(axis.position(axis.low), axis.position(axis.high)) for axis in free.values()],
        options={"eps": 1e-6, "ftol": 1e-11, "gtol": 1e-7},
    )
    end = at(found.x)
    return end if end.error < start.error else start
