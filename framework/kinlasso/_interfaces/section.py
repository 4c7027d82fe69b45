"""What a part of a model has to say in the report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Section(NamedTuple):
    """A section of the report, which a part of the model supplies. Its text is never read as markup.

    `draw` is given an empty matplotlib figure. `table` has columns of equal length by their headings, of
    which the first names the rows.
    """

    title: str
    paragraphs: Sequence[str] = ()
    draw: Callable[[Any], object] | None = None
    table: Mapping[str, Sequence[Any]] | None = None
