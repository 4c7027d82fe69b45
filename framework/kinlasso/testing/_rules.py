"""Runs rules on generated cases, and reports the smallest case that breaks one."""

import dataclasses
import inspect
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import strategies as st
from scipy import sparse

from kinlasso._errors import quiet

_SHRINKING = 15
"""After this many CPU seconds, the search for a smaller failing case stops."""


class ConformanceError(AssertionError):
    """A plugin breaks a rule of its interface."""


def require(holds: object, fault: str) -> None:
    """Raise a `ConformanceError` unless a condition holds. `python -O` would remove an `assert`."""
    if not holds:
        raise ConformanceError(fault)


def agree(a: Any, b: Any, tolerance: float = 1e-7) -> bool:
    return np.shape(a) == np.shape(b) and bool(np.allclose(a, b, rtol=tolerance, atol=tolerance))


def at_most(a: Any, b: Any, tolerance: float = 1e-9) -> bool:
    """Tell whether a ≤ b, but for rounding, which grows with the numbers."""
    return bool(a <= b or a <= b + tolerance * (1 + abs(b)))


def verify(*rules: Callable[..., None], examples: int, **cases: Any) -> None:
    """Try rules, whose docstrings state them, on those of `cases` that they name as arguments.

    Each case is a Hypothesis strategy, or else a fixed value.
    """
    cases = {name: one if isinstance(one, st.SearchStrategy) else st.just(one) for name, one in cases.items()}
    for rule in rules:
        _verify(rule, examples, cases)


def _verify(rule: Callable[..., None], examples: int, cases: Mapping[str, st.SearchStrategy[Any]]) -> None:
    failing: dict[str, Any] = {}

    @settings(
        settings.get_profile("default"),
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(st.fixed_dictionaries({name: cases[name] for name in inspect.signature(rule).parameters}))
    def run(case: dict[str, Any]) -> None:
        if failing and time.process_time() > failing["since"] + _SHRINKING:
            return
        try:
            rule(**case)
        except Exception as error:
            failing.setdefault("since", time.process_time())
            failing.update(case=case, error=error)  # Hypothesis tries the smallest last.
            raise

    try:
        with quiet(Warning), np.errstate(all="ignore"):
            run()
    except Exception:
        if not failing:
            raise
        error = failing["error"]
        fault = str(error) if isinstance(error, ConformanceError) else f"{type(error).__name__}: {error}"
        case = textwrap.indent("\n".join(_lines(failing["case"])), "    ")
        raise ConformanceError(
            f"{inspect.getdoc(rule)}\nBut {fault}\nSmallest failing case:\n{case}"
        ) from error


@contextmanager
def unchanged(**values: Any) -> Iterator[None]:
    """Require that the block changes nothing in `values`, and otherwise put their arrays back."""
    before = {name: (part, np.copy(part)) for name, part in _parts(values) if _is_numeric(part)}
    yield
    after = {name: part for name, part in _parts(values) if _is_numeric(part)}
    changed = [
        n for n in before | after if n not in before or not np.array_equal(before[n][1], after.get(n, np.nan))
    ]
    for name in changed:
        if name in before and isinstance(part := before[name][0], np.ndarray) and part.flags.writeable:
            part[...] = before[name][1]
    require(not changed, f"it changed {', '.join(changed)} in place.")


def _is_numeric(part: Any) -> bool:
    return isinstance(part, np.ndarray | float | int)


def _parts(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the leaves of nested dataclasses and mappings, with their dotted names."""
    for name, value in values.items():
        if dataclasses.is_dataclass(value) and type(value).__module__.startswith("kinlasso."):
            value = {
                field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init
            }
        if isinstance(value, Mapping):
            yield from _parts(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value.toarray() if sparse.issparse(value) else value


def _lines(case: Mapping[str, Any]) -> Iterator[str]:
    for name, part in _parts(case):
        if isinstance(part, np.ndarray):
            yield f"{name} = {part.tolist() if part.size <= 60 else f'an array of shape {part.shape}'}"
        elif repr(part) != object.__repr__(part):
            yield f"{name} = {part!r}"
