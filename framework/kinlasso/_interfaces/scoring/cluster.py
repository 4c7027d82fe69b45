"""Calls on a Dask cluster. Only this module needs the extra `dask`."""

import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import distributed

from kinlasso._errors import warn, with_warnings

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
        answers = self._client.gather(futures)
        for message in {text: one for _, messages in answers for text, one in messages.items()}.values():
            warn(message)
        return [result for result, _ in answers]


class _Holder(distributed.WorkerPlugin):
    def __init__(self, shared: object) -> None:
        self.shared = shared


def _call(name: str, function: Callable[..., _T], *arguments: Any) -> tuple[_T, dict[str, Warning]]:
    holder: Any = distributed.get_worker().plugins[name]
    return with_warnings(function, holder.shared, *arguments)


def _release(client: Any, name: str) -> None:
    if client.status == "running":
        client.unregister_worker_plugin(name)
