"""The registry finds the installed plugins, and turns names into what they registered."""

import functools
import inspect
import warnings
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import pluggy

from kinlasso._errors import InputError, nearest
from kinlasso._interfaces import hooks

BUILT_IN = "kinlasso"
"""The package of the built-ins, whose names any other package may take."""
_BY_CALL = " (added by a call)"
HOOKS = {
    "penalty": "register_penalties",
    "loss": "register_losses",
    "family": "register_families",
    "term": "register_terms",
    "solver": "register_solvers",
    "mechanism": "register_mechanisms",
    "strategy": "register_strategies",
    "wrapper": "register_wrappers",
    "criterion": "register_criteria",
    "tuner": "register_tuners",
}


@dataclass(frozen=True)
class Entry:
    """One registered name, with its plugin and the package that registered it."""

    kind: str
    name: str
    value: Any
    package: str

    @property
    def about(self) -> str:
        """The line that describes the plugin to users: its `about`, or the first line of its docstring."""
        about = getattr(self.value, "about", None)  # For a class, such as a wrapper, it may be a property.
        text = (isinstance(about, str) and about) or inspect.getdoc(self.value) or ""
        return text.partition("\n")[0]


class Registry:
    """Everything that plugins have registered, by kind and name."""

    def __init__(self) -> None:
        self._built_in: dict[tuple[str, str], Entry] = {}
        self._added: dict[tuple[str, str], Entry] = {}
        self.failures: dict[str, str] = {}
        """The error of each package that failed to load."""

    def add(self, plugin: object, package: str, *, replace: bool = False) -> None:
        """Call a plugin's hooks. If one fails, or claims another package's name, nothing changes."""
        own = self._built_in if package == BUILT_IN else self._added
        entries = {key: e for key, e in own.items() if not (replace and e.package == package)}

        def register(kind: str, name: str, value: Any) -> None:
            if taken := entries.get((kind, name)):
                raise NameClash(f"Both {taken.package} and {package} register the {kind} {name!r}.")
            entries[kind, name] = Entry(kind, name, value, package)

        # A manager of its own tells whose registrations these are.
        manager = pluggy.PluginManager("kinlasso")
        manager.add_hookspecs(hooks)
        manager.register(plugin)
        manager.check_pending()
        if not manager.get_hookcallers(plugin):
            raise InputError(f"{package} registers nothing: none of its functions has @hookimpl.")
        for kind, hook in HOOKS.items():
            getattr(manager.hook, hook)(register=functools.partial(register, kind))
        own.clear()
        own.update(entries)

    def added_by_calls(self) -> list[Entry]:
        """Return the entries of `add_plugin`, which another process lacks until it has adopted them."""
        return [entry for entry in self._added.values() if entry.package.endswith(_BY_CALL)]

    def adopt(self, entries: Iterable[Entry]) -> None:
        self._added.update({(entry.kind, entry.name): entry for entry in entries})

    @property
    def _entries(self) -> Mapping[tuple[str, str], Entry]:
        return ChainMap(self._added, self._built_in)

    def shadows(self, entry: Entry) -> bool:
        """Tell whether an entry has taken the name of a built-in."""
        return entry.package != BUILT_IN and (entry.kind, entry.name) in self._built_in

    def entries(self, kind: str | None = None) -> list[Entry]:
        """Return the entries of one kind, or all, in the order of registration with the built-ins first."""
        return [entry for entry in self._entries.values() if kind in (None, entry.kind)]

    def built_ins(self, kind: str) -> list[Entry]:
        """Return the built-in entries of one kind, including any that a package shadows."""
        return [entry for entry in self._built_in.values() if entry.kind == kind]

    def resolve(self, kind: str, choice: Any) -> Any:
        """Return the plugin that a name stands for. Anything but a string is returned as it is."""
        if not isinstance(choice, str):
            return choice
        if entry := self._entries.get((kind, choice)):
            return entry.value
        names = [entry.name for entry in self.entries(kind)]
        raise InputError(f"No {kind} is called {choice!r}.{nearest(choice, names)} All: {', '.join(names)}.")

    def name(self, kind: str, choice: Any) -> str:
        """Return the name under which a choice is registered, or else the name of its type."""
        if isinstance(choice, str):
            return choice
        same = (e.name for e in self.entries(kind) if type(e.value) is type(choice) and e.value == choice)
        return next(same, type(choice).__name__)


class NameClash(InputError):
    """Two plugins claim one name."""


@functools.cache
def registry() -> Registry:
    """Return the process's registry, which its first use fills from the entry-point group `kinlasso`."""
    found = Registry()
    for point in metadata.entry_points(group="kinlasso"):
        package = point.dist.name if point.dist else point.name
        try:
            found.add(point.load(), package)
        except NameClash:
            raise
        except (Exception, SystemExit) as error:
            found.failures[package] = repr(error)
            warnings.warn(f"The plugin {package} failed to load and is left out: {error!r}", stacklevel=2)
    return found


def registered(kind: str, names: Iterable[str] | None = None) -> dict[str, Any]:
    """Return by name the plugins of one kind, such as "penalty" or "strategy": all, or those in `names`.

    Examples
    --------
    >>> from kinlasso.plugin import registered
    >>> registered("penalty", ["l1", "mcp"])
    {'l1': L1(), 'mcp': MCP(mcp_gamma=3.0)}
    """
    names = [entry.name for entry in registry().entries(kind)] if names is None else names
    return {name: registry().resolve(kind, name) for name in names}


def add_plugin(plugin: object) -> None:
    """Register plugins that are defined in a script or a notebook rather than in an installed package.

    `plugin` is a module, a class or an object, whose functions marked `@hookimpl` are called. A second call
    with a plugin of the same name replaces the first, so a cell can be run again.

    Examples
    --------
    >>> from kinlasso.plugin import add_plugin, hookimpl, registered
    >>> from kinlasso_plugins.penalties import ElasticNet
    >>> class Mine:
    ...     @hookimpl
    ...     def register_penalties(self, register):
    ...         register("mostly-ridge", ElasticNet(0.1))
    >>> add_plugin(Mine)
    >>> registered("penalty")["mostly-ridge"].l1_ratio
    0.1
    """
    owner: Any = plugin if hasattr(plugin, "__name__") else type(plugin)
    package = owner.__name__ + _BY_CALL
    registry().add(plugin() if isinstance(plugin, type) else plugin, package, replace=True)
