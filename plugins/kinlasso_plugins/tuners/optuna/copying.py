"""Lets Optuna's genetic samplers be copied and pickled, which the lock that they hold prevents.

A fit copies its sampler, and scikit-learn's `clone` and joblib's workers copy the whole tuner.
"""

import copyreg
import threading
from typing import Any

from optuna.samplers import BaseGASampler

_LOCK = type(threading.Lock())


def allow_copies(kind: Any = BaseGASampler) -> None:
    """Tell `copy` and `pickle` to make new locks, for each subclass that has no way of its own."""
    if (kind.__getstate__, kind.__reduce__) == (object.__getstate__, object.__reduce__):
        copyreg.dispatch_table.setdefault(kind, _without_locks)
    for subclass in kind.__subclasses__():
        allow_copies(subclass)


def _without_locks(sampler: Any) -> tuple[Any, ...]:
    state = {name: value for name, value in vars(sampler).items() if not isinstance(value, _LOCK)}
    return with_new_locks, (type(sampler), sorted(vars(sampler).keys() - state.keys())), state


def with_new_locks(kind: type, names: list[str]) -> Any:
    """Return a sampler that has only its locks so far. Pickles name this function."""
    allow_copies(kind)  # A process that unpickles a tuner has not constructed one.
    sampler: Any = object.__new__(kind)
    vars(sampler).update({name: threading.Lock() for name in names})
    return sampler
