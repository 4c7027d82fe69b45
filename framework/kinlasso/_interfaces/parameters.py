"""The fields of a penalty, which may hold other penalties, or a value for each coefficient."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import overload

from kinlasso._errors import InputError
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.penalty import Penalty
from kinlasso._interfaces.traits import check_fields, traits
from kinlasso._jit.linking import Inner


def parts(penalty: Penalty) -> Iterator[Penalty]:
    """Yield a penalty or a loss, and all that it is built from."""
    yield penalty
    for field in penalty:
        if hasattr(field, "_fields"):
            yield from parts(field)


def settable(penalty: Penalty) -> dict[str, float]:
    """Return the fields that hold one number. A name that two parts of a combination have is left out."""
    pairs = [
        (name, field)
        for part in parts(penalty)
        for name, field in part._asdict().items()
        if np.isscalar(field) and name != "y_scale" and name not in traits(part).per_coefficient
    ]
    uses = Counter(name for name, _ in pairs)
    return {name: field for name, field in pairs if uses[name] == 1}  # type: ignore[misc]


def with_values(penalty: Penalty, params: Params) -> Penalty:
    """Give the `settable` fields, and `y_scale`, the values that `params` has for them."""
    names = (settable(penalty).keys() | {"y_scale"}) & params.keys()

    def filled(part: Penalty) -> Penalty:
        part = part._make(
            filled(field) if hasattr(field, "_fields") else float(params[name]) if name in names else field
            for name, field in part._asdict().items()
        )
        check_fields(part)
        return part

    return filled(penalty)


def varies(penalty: Penalty) -> bool:
    """Tell whether a penalty, or any that it is built from, has the trait `per_coefficient`, as a box has."""
    return any(traits(part).per_coefficient for part in parts(penalty))


def map_parameters(function: Callable[..., Any], penalty: Penalty, *others: Penalty) -> Penalty:
    """Replace each array of parameters by a function of it, and of the same field in some other penalties."""

    def mapped(name: str, *fields: Any) -> Any:
        if hasattr(fields[0], "_fields"):
            return map_parameters(function, *fields)
        if name not in traits(penalty).per_coefficient:
            return fields[0]
        return function(*fields) if any(map(np.ndim, fields)) else float(fields[0])

    return penalty._make(map(mapped, penalty._fields, penalty, *others))


def check_parameters(penalty: Penalty, shape: tuple[int, ...], n_tasks: int, n_blocks: int) -> None:
    """Raise an `InputError` unless the arrays of a penalty suit coefficients of some shape."""
    for part in parts(penalty):
        for name, field in part._asdict().items():
            about, given = f"The field {name} of {type(part).__name__}", getattr(field, "shape", ())
            if name in traits(part).per_coefficient:
                given = np.shape(field)
                axes = zip(given[::-1], shape[::-1], strict=False)
                if len(given) > 3 or any(own not in (1, wanted) for own, wanted in axes):
                    raise InputError(f"{about} has the shape {given}, but the coefficients have {shape}.")
                if np.isnan(field).any():
                    raise InputError(f"{about} holds NaN.")
            elif n_blocks > 1 and given[-1:] == shape[-1:] != (n_tasks,):
                raise InputError(
                    f"{about} has a number for each feature, but the methods see only some features at a"
                    f" time. Declare per_coefficient=[{name!r}], and they get the numbers that go with them."
                )


def sliced(penalty: Penalty, index: Any) -> Penalty:
    """Return a penalty with the parameters of some coefficients, for a solver to call its methods on.

    `penalty` is as `Problem.spread_penalty` gives it, and `index` applies to each array that a field with the
    trait `per_coefficient` holds. Compiled code may call this, at no cost if there is no such field.
    """
    return map_parameters(lambda array: array[index], penalty)


# It takes its caller's options, and must: both have to count references to the arrays, or neither.
@overload(sliced, strict=False, jit_options={"pipeline_class": Inner, "no_cfunc_wrapper": True})  # type: ignore[untyped-decorator]
def _compiled_slice(penalty: Any, index: Any) -> Any:
    """Write out the constructor's call, since numba cannot loop over fields of different types."""
    kinds: dict[str, Any] = {}

    def source(tuple_type: Any, path: str) -> str:
        kind, fields = tuple_type.instance_class, []
        varying = traits(getattr(kind, "__stands_for__", kind)).per_coefficient
        for name, field in zip(tuple_type.fields, tuple_type.types, strict=True):
            if isinstance(field, types.BaseNamedTuple):
                fields.append(source(field, f"{path}.{name}"))
            else:
                fields.append(
                    f"{path}.{name}" + "[index]" * (name in varying and isinstance(field, types.Array))
                )
        if not any("[index]" in field for field in fields):
            return path
        kinds[alias := f"kind{len(kinds)}"] = kind
        return f"{alias}({', '.join(fields)})"

    return eval(f"lambda penalty, index: {source(penalty, 'penalty')}", kinds)
