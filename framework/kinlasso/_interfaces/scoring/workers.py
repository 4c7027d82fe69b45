"""Runs independent calls through joblib, on threads unless the user has chosen another backend."""

import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import joblib

_T = TypeVar("_T")
_in_worker = ContextVar("in_worker", default=False)


class Workers:
    """Maps functions over calls that share one large value, which each Dask worker receives once."""

    def __init__(self, n_jobs: int | None, shared: object) -> None:
        self.count: int = joblib.effective_n_jobs(n_jobs)
        # Noted now, because joblib keeps the user's choice for this thread only.
        self._backend, _ = joblib.parallel.get_active_backend(prefer="threads")
        self._shared, self._cluster = shared, None
        if client := getattr(self._backend, "client", None):
            from kinlasso._interfaces.scoring.cluster import Cluster

            self._cluster = Cluster(client, shared)

    def map(self, function: Callable[..., _T], calls: Sequence[tuple[Any, ...]]) -> list[_T]:
        """Return `function(shared, *call)` for each call, in order."""
        if self._cluster:
            with self._backend.retrieval_context():  # If this fit is itself a Dask task, it frees its slot.
                return self._cluster.map(function, calls)
        if self.count == 1 or len(calls) == 1 or _in_worker.get():
            return [function(self._shared, *call) for call in calls]
        parallel = joblib.Parallel(self.count, prefer="threads")
        return list(parallel(joblib.delayed(function)(self._shared, *call) for call in calls))

    def repeat(self, step: Callable[[], bool]) -> None:
        """Call `step` until it returns False, in one thread of this process for each worker.

        It serves adaptive work, such as Optuna's trials. A step's calls of `map` go to the cluster if
        there is one, and otherwise run in its own thread. After an error, no further step starts.
        """
        over = threading.Event()

        def loop() -> None:
            _in_worker.set(True)
            while not over.is_set() and step():
                pass

        loops = [joblib.delayed(copy_context().run)(loop) for _ in range(self.count)]
        try:
            with self._backend.retrieval_context():
                joblib.Parallel(self.count, backend="threading")(loops)
        finally:
            over.set()
