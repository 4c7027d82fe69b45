"""A penalty behind function pointers, so that a new one compiles only its own methods."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from kinlasso.plugin import (
    Floats,
    Generic,
    Penalty,
    compiled,
    conjugate,
    declare,
    dual_norm,
    kernel,
    prox,
    traits,
    value,
)
from kinlasso_plugins.penalties import L1
from kinlasso_plugins.solvers.cd.pointers import load, pointer_to
from kinlasso_plugins.solvers.linalg.vectors import allocation_free
from kinlasso_plugins.solvers.optimality import blocks, coordinates
from kinlasso_plugins.solvers.optimality.coordinates import has_gap

PROX, VALUE, CONJUGATE, DUAL_NORM = range(4)
_NUMBER, _BLOCK = types.float64, types.float64[:, ::1]
_address_for_number, _call_on_number = pointer_to(_NUMBER, types.intp, _NUMBER, _NUMBER, _NUMBER)
_address_for_block, _call_on_block = pointer_to(_NUMBER, types.intp, _BLOCK, _NUMBER)
_address_of_prox, _call_prox = pointer_to(_BLOCK, _BLOCK, _NUMBER, _NUMBER)


@declare(separable=True)
class AnySeparable(NamedTuple):
    """The addresses of `_of_number` and of a penalty's fields. The Lasso has 0, and is computed in place."""

    methods: int
    fields: int
    lasso: L1
    has_gap: bool


@declare()
class AnyBlock(NamedTuple):
    """The addresses of `_measure`, of `_prox_of_block` and of a penalty's fields."""

    measure: int
    prox: int
    fields: int
    has_gap: bool


def erase_penalty(penalty: Penalty, fields: Floats) -> Penalty:
    """Return a penalty of one of two types, which is valid while the buffer `fields` is kept.

    A penalty that holds arrays comes back as it is, since a copy of its bytes would not keep them alive.
    """
    if type(penalty) is L1:
        return AnySeparable(0, 0, L1(), True)
    if not _holds_only_numbers(penalty):
        return penalty
    place, gap = fields.ctypes.data, bool(has_gap(type(penalty)))
    if traits(penalty).separable:
        return AnySeparable(_bind_separable(penalty, fields), place, L1(), gap)
    measure, block_prox = _bind_block(penalty, fields)
    return AnyBlock(measure, block_prox, place, gap)


def _holds_only_numbers(field: Any) -> bool:
    if isinstance(field, tuple):
        return all(map(_holds_only_numbers, field))
    return isinstance(field, int | float | np.number | np.bool_)


@Generic
def _dual(penalty: Penalty, what: int, z: Any, lam: float) -> Any:
    """Return the conjugate or the dual norm, which only a penalty with a gap is asked for."""


_dual.when(has_gap)(
    lambda penalty, what, z, lam: conjugate(penalty, z, lam) if what == CONJUGATE else dual_norm(penalty, z)
)
_dual.when(lambda kind: True)(lambda penalty, what, z, lam: math.nan)


@compiled
def _measure(pointer: Any, what: int, x: Any, lam: float) -> Any:
    return value(load(pointer), x, lam) if what == VALUE else _dual(load(pointer), what, x, lam)


@compiled
def _of_number(pointer: Any, what: int, x: float, step: float, lam: float) -> Any:
    return prox(load(pointer), x, step, lam) if what == PROX else _measure(pointer, what, x, lam)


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
    return _call_on_number(p.methods, p.fields, (what, x, step, lam))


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
