"""The rules for what penalties, losses and mechanisms declare about themselves."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kinlasso._interfaces.hyperparameters import Range
from kinlasso._interfaces.traits import traits
from kinlasso._jit.dispatch import Generic
from kinlasso.testing._cases import spread
from kinlasso.testing._rules import require


def check_ranges(ranges: Mapping[str, Range]) -> None:
    for name, span in ranges.items():
        require(isinstance(span, Range) and len(span.grid), f"{name} needs a Range with at least one value.")
        require(not np.isnan(span.grid).any(), f"The grid of {name} holds NaN.")
        require((span.low is None) == (span.high is None), f"{name} needs both low and high, or neither.")
        if span.low is not None and span.high is not None:
            require(span.low < span.high, f"{name} needs low below high.")
            require(span.low > 0 or not span.log, f"{name} is logarithmic, so low must be above 0.")


def check_type(value: Any, *required: Generic) -> None:
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    require(is_named_tuple, f"{value!r} is not an instance of a NamedTuple.")
    name, declared = type(value).__name__, traits(value)
    for generic in required:
        require(generic.defined_for(value), f"{name} needs a method: @{generic.__name__}.register({name}).")
    check_ranges(declared.hyperparameters)
    for field in (*declared.hyperparameters, *declared.bounds):
        require(field in value._fields, f"{name} declares {field}, which is not one of its fields.")
    for field, bounds in declared.bounds.items():
        span = declared.hyperparameters.get(field, Range(()))
        for number in (getattr(value, field), *span.grid, span.low, span.high):
            require(
                number is None or number in bounds,
                f"{name} offers {field} = {number}, which must be {bounds}.",
            )


def check_fields_matter(value: Any, outputs: Callable[[Any], Any]) -> None:
    """Require that each hyperparameter of a penalty or a loss changes some of its `outputs`."""
    kind = type(value).__name__

    def matters(name: str, numbers: Sequence[float]) -> bool:
        first, *others = (outputs(value._replace(**{name: number})) for number in numbers)
        return not others or any(not np.array_equal(first, other) for other in others)

    if "y_scale" in value._fields:
        fault = f"{kind} has the field y_scale, but ignores it, so fits depend on y's units."
        require(matters("y_scale", (value.y_scale, 0.01, 100.0)), fault)
    for name, span in traits(value).hyperparameters.items():
        fault = f"{kind} offers {name} to tuners, but its value is the same at every {name}."
        require(matters(name, spread(span)), fault)
