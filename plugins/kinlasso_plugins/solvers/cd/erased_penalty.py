"""A penalty behind function pointers, so that a new one compiles only its own methods."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from kinlasso.plugin import (
    Floats,
    Generic,
    Penalty,
    Problem,
    compiled,
    conjugate,
    declare,
    dual_norm,
    kernel,
    prox,
    sliced,
    traits,
    value,
    varies,
)
from kinlasso_plugins.penalties import L1
from kinlasso_plugins.solvers.cd.pointers import FIELDS, load, pointer_to
from kinlasso_plugins.solvers.linalg.vectors import allocation_free
from kinlasso_plugins.solvers.optimality import blocks, coordinates
from kinlasso_plugins.solvers.optimality.coordinates import has_gap

PROX, VALUE, CONJUGATE, DUAL_NORM = range(4)
_NUMBER, _BLOCK = types.float64, types.float64[:, ::1]
_address_for_number, _call_on_number = pointer_to(_NUMBER, types.intp, types.intp, _NUMBER, _NUMBER, _NUMBER)
_address_for_block, _call_on_block = pointer_to(_NUMBER, types.intp, _BLOCK, _NUMBER)
_address_of_prox, _call_prox = pointer_to(_BLOCK, _BLOCK, _NUMBER, _NUMBER)


@declare(separable=True, per_coefficient=["place"])
class AnySeparable(NamedTuple):
    """The addresses of `_of_number` and of a penalty's fields. The Lasso has 0, and is computed in place."""

    methods: int
    fields: int
    place: Any
    """This is the index into the penalty's flat arrays of parameters, once it has been `sliced`."""
    lasso: L1
    has_gap: bool


@declare()
class AnyBlock(NamedTuple):
    """The addresses of `_measure`, of `_prox_of_block` and of a penalty's fields."""

    measure: int
    prox: int
    fields: int
    has_gap: bool


def erase_penalty(problem: Problem, count: int) -> tuple[Penalty, object]:
    """Return the penalty for `count` subproblems, and the memory that must be kept while it is in use.

    A block penalty with parameters per coefficient keeps its type, as does one with unusual fields.
    """
    kind, fields, gap = traits(problem.penalty), np.empty(FIELDS), bool(has_gap(type(problem.penalty)))
    if not _is_plain(problem.penalty) or (varies(problem.penalty) and not kind.separable):
        return problem.spread_penalty(count, -1, *[] if kind.separable else problem.centre.shape[2:]), None
    penalty, address = problem.spread_penalty(-1), fields.ctypes.data
    if not kind.separable:
        return AnyBlock._make((*_bind_block(penalty, fields), address, gap)), (penalty, fields)
    methods = 0 if type(penalty) is L1 else _bind_separable(penalty, fields)
    places = np.arange(problem.centre.size).reshape(count, -1)
    return AnySeparable(methods, address, places, L1(), gap), (penalty, fields)


def _is_plain(field: Any) -> bool:
    if isinstance(field, tuple):
        return all(map(_is_plain, field))
    return isinstance(field, int | float | np.number | np.bool_ | np.ndarray)


@Generic
def _dual(penalty: Penalty, what: int, z: Any, lam: float) -> Any:
    """Return the conjugate or the dual norm, which only a penalty with a gap is asked for."""


_dual.when(has_gap)(
    lambda penalty, what, z, lam: conjugate(penalty, z, lam) if what == CONJUGATE else dual_norm(penalty, z)
)
_dual.when(lambda kind: True)(lambda penalty, what, z, lam: math.nan)


@compiled
def _measure(pointer: Any, what: int, x: Floats, lam: float) -> Any:
    return value(load(pointer), x, lam) if what == VALUE else _dual(load(pointer), what, x, lam)


@compiled
def _of_number(pointer: Any, place: int, what: int, x: float, step: float, lam: float) -> Any:
    own = sliced(load(pointer), place)
    if what == PROX:
        return prox(own, x, step, lam)
    return value(own, x, lam) if what == VALUE else _dual(own, what, x, lam)


@compiled
def _prox_of_block(pointer: Any, x: Floats, step: float, lam: float) -> Floats:
    return np.ascontiguousarray(prox(load(pointer), x, step, lam))


@kernel
def _bind_separable(penalty: Penalty, fields: Floats) -> Any:
    return _address_for_number(_of_number, penalty, fields)


@kernel
def _bind_block(penalty: Penalty, fields: Floats) -> Any:
    return _address_for_block(_measure, penalty, fields), _address_of_prox(_prox_of_block, penalty, fields)


@allocation_free
def _ask(p: AnySeparable, what: int, x: float, step: float, lam: float) -> Any:
    return _call_on_number(p.methods, p.fields, (p.place, what, x, step, lam))


prox.register(AnySeparable)(
    lambda p, x, step, lam: _ask(p, PROX, x, step, lam) if p.methods else prox(p.lasso, x, step, lam)
)
value.register(AnySeparable)(
    lambda p, w, lam: _ask(p, VALUE, w, 0.0, lam) if p.methods else value(p.lasso, w, lam)
)
conjugate.register(AnySeparable)(
    lambda p, z, lam: _ask(p, CONJUGATE, z, 0.0, lam) if p.methods else conjugate(p.lasso, z, lam)
)
dual_norm.register(AnySeparable)(
    lambda p, z: _ask(p, DUAL_NORM, z, 0.0, 0.0) if p.methods else dual_norm(p.lasso, z)
)
prox.register(AnyBlock)(lambda p, x, step, lam: _call_prox(p.prox, p.fields, (x, step, lam)))
value.register(AnyBlock)(lambda p, w, lam: _call_on_block(p.measure, p.fields, (VALUE, w, lam)))
conjugate.register(AnyBlock)(lambda p, z, lam: _call_on_block(p.measure, p.fields, (CONJUGATE, z, lam)))
dual_norm.register(AnyBlock)(lambda p, z: _call_on_block(p.measure, p.fields, (DUAL_NORM, z, 0.0)))

_gap, _distance = map(allocation_free, (coordinates.gap_of_coordinates, coordinates.distance_of_coordinates))
_block_gap, _block_distance = map(compiled, (blocks.gap_of_blocks, blocks.distance_of_blocks))
coordinates.check_coordinates.register(AnySeparable)(
    lambda p, at, n, lam, unit: _gap(p, at, n, lam, unit) if p.has_gap else _distance(p, at, n, lam, unit)
)
blocks.check_optimality.register(AnyBlock)(
    lambda p, at, edges, lam, unit, spare: (
        _block_gap(p, at, edges, lam, unit, spare)
        if p.has_gap
        else _block_distance(p, at, edges, lam, unit, spare)
    )
)
