"""Parts, which are all that a model holds besides its schema, its link and its coefficients."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self, TypeVar

from kinlasso._data.arrays import Ints
from kinlasso._interfaces.plain import from_plain, to_plain
from kinlasso._interfaces.section import Section

_KINDS: dict[str, type["Part"]] = {}
"""The classes of parts that have been imported, by name."""


class Part:
    """A named result that a model keeps, such as its baseline hazards or a strategy's clusters.

    A part is a frozen dataclass, and needs no code to be saved. Its fields may hold numbers, text, bytes and
    arrays of numbers, in tuples, lists, mappings, named tuples and other dataclasses. They are checked
    against their annotations when they are read from a file. Where a part's class is not installed, the model
    still loads, and keeps the part for the next time that it is saved.

    Attributes
    ----------
    name : str
        The name under which the part is stored. A model has at most one part of each name.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from kinlasso.plugin import Part, Parts
    >>> @dataclass(frozen=True)
    ... class Rank(Part):
    ...     name = "rank"
    ...     value: int
    >>> Parts([Rank(2)])[Rank].value
    2
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if not isinstance(getattr(cls, "name", None), str):
            raise TypeError(f'The part {cls.__name__} needs a name, such as name = "{cls.__name__.lower()}".')
        taken = _KINDS.get(cls.name, cls)
        if taken.__module__.startswith("kinlasso.") and taken.__module__ != cls.__module__:
            raise TypeError(f"The part {cls.__name__} needs another name: kinlasso itself uses {cls.name!r}.")
        _KINDS[cls.name] = cls

    def agrees_with(self, model: Any) -> bool:
        """Tell whether the part suits the model that it is saved with. If not, the file is refused.

        The model's `tasks` are labels, and its `coef` has the shape (tasks, outputs, features).
        """
        return True

    def with_tasks(self, copied: Ints) -> Self:
        """Extend what the part holds for each task to the tasks that `recalibrate` adds to the model.

        For each task of the new model, `copied` has the number of the task that it starts from, or -1 for the
        pool. A part that knows tasks by their labels needs no change.
        """
        return self

    def section(self) -> Section | None:
        """Describe the part for the model's report. By default it adds nothing."""
        return None


P = TypeVar("P", bound=Part)


class Parts:
    """An immutable collection of parts, in which each is found by its class.

    `parts[Rank]` raises a `KeyError` if there is no such part. Iteration passes over the parts whose classes
    have not been imported.

    Parameters
    ----------
    parts : iterable of Part, optional
        The parts. Of two with one name, the later is kept.
    """

    def __init__(self, parts: Iterable[Part] = ()) -> None:
        # A part from a file is a mapping of its fields until its class asks for it.
        self._by_name: dict[str, Part | Mapping[str, Any]] = {part.name: part for part in parts}

    @property
    def unknown(self) -> list[str]:
        """The names of the parts whose classes have not been imported, as when their plugin is absent."""
        return [name for name in self._by_name if name not in _KINDS]

    def get(self, kind: type[P]) -> P | None:
        """Find the part of a class, if there is one."""
        return self[kind] if kind.name in self._by_name else None

    def adding(self, *parts: Part | None) -> Self:
        """Copy the collection with more parts, each of which replaces any of its name. None adds nothing."""
        return self._of(self._by_name | {part.name: part for part in parts if part is not None})

    def without(self, *kinds: type[Part]) -> Self:
        """Copy the collection without the parts of some classes."""
        names = {kind.name for kind in kinds}
        return self._of({name: part for name, part in self._by_name.items() if name not in names})

    def __getitem__(self, kind: type[P]) -> P:
        if not isinstance(part := self._by_name[kind.name], kind):
            part = self._by_name[kind.name] = from_plain(kind, to_plain(part))
        return part

    def __contains__(self, kind: type[Part]) -> bool:
        return kind.name in self._by_name

    def __iter__(self) -> Iterator[Part]:
        return (self[_KINDS[name]] for name in list(self._by_name) if name in _KINDS)

    def __repr__(self) -> str:
        return f"Parts({', '.join(self._by_name)})"

    def _to_plain(self) -> dict[str, Any]:
        return {name: to_plain(part) for name, part in self._by_name.items()}

    @classmethod
    def _of(cls, by_name: Mapping[str, Part | Mapping[str, Any]]) -> Self:
        parts = cls()
        parts._by_name = dict(by_name)
        return parts
