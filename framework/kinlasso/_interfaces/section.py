"""What a part of a model has to say in the report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Section(NamedTuple):
    """A section of the report, which a part of the model supplies. Its text is never read as markup.

    Attributes
    ----------
    title : str
        The heading.
    paragraphs : sequence of str
        The text below the heading.
    draw : callable, optional
        A function that draws on the empty `matplotlib.figure.Figure` that it is given.
    table : mapping, optional
        Columns of equal length, by their headings. The first names the rows. Floats are rounded.
    """

    title: str
    paragraphs: Sequence[str] = ()
    draw: Callable[[Any], object] | None = None
    table: Mapping[str, Sequence[Any]] | None = None
