"""The rules for what penalties, losses and mechanisms declare about themselves."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kinlasso._interfaces.hyperparameters import Range
from kinlasso._interfaces.traits import traits
from kinlasso._jit.dispatch import Generic
from kinlasso.testing._rules import require
from kinlasso.testing._strategies import spread


def check_ranges(ranges: Mapping[str, Range]) -> None:
    for name, span in ranges.items():
        require(isinstance(span, Range) and len(span.grid), f"{name} needs a Range with at least one value.")
        require(not np.isnan(span.grid).any(), f"The grid of {name} holds NaN.")
        require(
            (span.low is None) == (span.high is None),
            f"The Range of {name} needs both low and high, or neither.",
        )
        if span.low is not None and span.high is not None:
            require(span.low < span.high, f"The Range of {name} needs low below high.")
            require(
                span.low > 0 or not span.log, f"The Range of {name} is logarithmic, so low must be above 0."
            )


def check_type(value: Any, *required: Generic) -> None:
    require(
        isinstance(value, tuple) and hasattr(value, "_fields"),
        f"{value!r} is not an instance of a NamedTuple.",
    )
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
    if "y_scale" in value._fields:
        require(
            any(
                not np.array_equal(outputs(value), outputs(value._replace(y_scale=s))) for s in (0.01, 100.0)
            ),
            f"{type(value).__name__} has the field y_scale, but ignores it, so fits depend on y's units.",
        )
    for name, span in traits(value).hyperparameters.items():
        first, *others = (outputs(value._replace(**{name: number})) for number in spread(span))
        require(
            not others or any(not np.array_equal(first, other) for other in others),
            f"{type(value).__name__} offers {name} to tuners, but its value is the same at every {name}.",
        )
