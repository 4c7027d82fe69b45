"""A short account of why numba rejects a plugin's method, in place of its trace through the solver."""

import dis
import inspect
import linecache
import re
from collections.abc import Iterable
from itertools import pairwise

from numba.core.errors import TypingError

from kinlasso._errors import InputError
from kinlasso._jit.dispatch import Generic, Method

_PLACE = re.compile(r'File "([^"]+)", line (\d+)')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_REASON = re.compile(r"^\s*(?:Failed in .*\n\s*)+(.+(?:\n\s*\n\s*>>> .+)?)", re.MULTILINE)


class Rejected(InputError, TypingError):  # type: ignore[misc]
    """numba cannot compile a plugin's method. The whole of numba's message is in `__context__`."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)


def explain(error: Exception, kinds: Iterable[type]) -> Rejected | None:
    """Find the line of a type's method that numba complains of. Return None if the fault lies elsewhere."""
    text = _COLOUR.sub("", str(error))
    if isinstance(error, TypeError) and "got None" not in text:  # Only a missing return shows that late.
        return None
    methods = [
        (kind, generic, method)
        for kind in kinds
        for generic in Generic._instances
        if hasattr(kind, "__traits__") and (method := generic._own_method(kind))
    ]
    for place in _PLACE.finditer(text):
        for kind, generic, method in methods:
            code, line = inspect.unwrap(method).__code__, int(place[2])
            lines = {number for _, _, number in code.co_lines()} | {code.co_firstlineno}
            if code.co_filename.endswith(place[1].lstrip("./")) and line in lines:
                reasons = _REASON.findall(text[: place.start()]) or [text.strip().partition("\n")[0]]
                return Rejected(
                    f"numba cannot compile the method {generic.__name__} of {kind.__name__},"
                    f" at line {line} of {code.co_filename}:\n"
                    f"    {linecache.getline(code.co_filename, line).strip()}\n"
                    f"{' '.join(reasons[-1].split())[:300]}\n"
                    "A method may use math, most of numpy, and functions that are marked @compiled."
                )
    for kind, generic, method in methods:
        if generic.__signature__.return_annotation is not None and _can_end_bare(method):
            return Rejected(
                f"The method {generic.__name__} of {kind.__name__} can return None. Is a return missing?"
            )
    if methods and methods[0][0].__module__.partition(".")[0] != "kinlasso":
        reasons = _REASON.findall(text) or [text.strip().partition("\n")[0]]
        return Rejected(
            f"numba cannot use the methods of {methods[0][0].__name__}. Check their arguments, and that each"
            f" returns a number, a pair or a block as documented.\n{' '.join(reasons[-1].split())[:300]}"
        )
    return None


def _can_end_bare(method: Method) -> bool:
    """Tell whether a function has a way to return None."""
    steps = list(dis.get_instructions(method))
    return any(
        step.opname.startswith("RETURN") and source.opname.endswith("_CONST") and source.argval is None
        for before, step in pairwise(steps)
        for source in [before if step.opname == "RETURN_VALUE" else step]
    )
