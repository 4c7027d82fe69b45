"""Runs independent calls through joblib, on threads unless the user has chosen another backend."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import joblib

_T = TypeVar("_T")


class Workers:
    """Maps functions over calls that share one large value, which each Dask worker receives once."""

    def __init__(self, n_jobs: int | None, shared: object) -> None:
        self.count: int = joblib.effective_n_jobs(n_jobs)
        self._shared = shared

    @cached_property
    def _handle(self) -> object:
        backend, _ = joblib.parallel.get_active_backend(prefer="threads")
        client = getattr(backend, "client", None)
        return client.scatter([self._shared], broadcast=True, hash=False)[0] if client else self._shared

    def map(self, function: Callable[..., _T], calls: Sequence[tuple[Any, ...]]) -> list[_T]:
        """`function(shared, *call)` for each call, in order."""
        if self.count == 1 or len(calls) == 1:
            return [function(self._shared, *call) for call in calls]
        parallel = joblib.Parallel(self.count, prefer="threads")
        return list(parallel(joblib.delayed(function)(self._handle, *call) for call in calls))
