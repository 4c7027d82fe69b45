"""Calls on a Dask cluster. Only this module needs the extra `dask`."""

import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import distributed

_T = TypeVar("_T")


class Cluster:
    """Keeps one value on every worker, also on those that join later, for as long as this object lives.

    Scattering would not do: Dask drops idle copies of scattered data, and then sends them again.
    """

    def __init__(self, client: Any, shared: object) -> None:
        self._client, self._name = client, f"kinlasso-{uuid.uuid4().hex}"
        client.register_plugin(_Holder(shared), name=self._name)
        weakref.finalize(self, _release, client, self._name)

    def map(self, function: Callable[..., _T], calls: Sequence[tuple[Any, ...]]) -> list[_T]:
        """Do as `Workers.map` does. Unlike joblib's Dask backend, it serves several threads at once."""
        futures = [self._client.submit(_call, self._name, function, *call, pure=False) for call in calls]
        return list(self._client.gather(futures))


class _Holder(distributed.WorkerPlugin):
    def __init__(self, shared: object) -> None:
        self.shared = shared


def _call(name: str, function: Callable[..., _T], *arguments: Any) -> _T:
    holder: Any = distributed.get_worker().plugins[name]
    return function(holder.shared, *arguments)


def _release(client: Any, name: str) -> None:
    if client.status == "running":
        client.unregister_worker_plugin(name)
