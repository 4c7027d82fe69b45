"""What the figures have in common: size, colours, and users' names as plain text."""

import math
import unicodedata
from collections.abc import Sequence
from numbers import Integral

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError

BLUE, ORANGE, GREY = "#0072b2", "#e69f00", "#777777"
COLOURS = BLUE, ORANGE, "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c6d31", GREY
"""The first six are Okabe and Ito's, which colour-blind readers can tell apart."""
WIDTH = 10
"""A figure is this many inches wide."""
CHARACTER = 0.065
"""A character of a name is this many inches wide."""


def new_figure(height: float, width: float = WIDTH) -> Figure:
    """Make a figure that needs no display, and that pyplot does not keep alive."""
    return Figure(figsize=(width, height), layout="constrained")


def check_result(given: object, kind: type, function: str) -> None:
    if not isinstance(given, kind):
        raise InputError(f"This plot takes the result of kinlasso.{function}, not {type(given).__name__}.")


def check_top(top: object) -> None:
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"top must be at least 1, not {top!r}.")


def plain(name: object, most: int = 28) -> str:
    """Shorten a name to one line, and escape it so that matplotlib does not read it as a formula."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    if len(text) > most:
        text = f"{text[: most - 9]}…{text[-8:]}"  # long names tend to differ at the end
    return text.replace("$", r"\$")


def longest(names: Sequence[object]) -> int:
    """Return the width of the widest name as it is drawn, in Latin characters."""
    return max(sum(1 + (unicodedata.east_asian_width(char) == "W") for char in plain(name)) for name in names)


def name_ticks(axis: Axis, names: Sequence[object], most: int, room: int | None = None) -> None:
    """Label the places 0, 1, … with at most `most` names, upright if they exceed `room` characters."""
    places = range(0, len(names), math.ceil(len(names) / most))
    labels = [plain(names[place]) for place in places]
    crowded = room is not None and (longest(names) + 1) * len(labels) > room
    axis.set_ticks(places, labels, fontsize=9)
    if crowded:
        for label in axis.get_ticklabels():  # anchored at its end, a name stays put in any font
            label.set(rotation=90, ha="right", va="center", rotation_mode="anchor")


def open_frame(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)


def heat_map(axes: Axes, values: Floats, limit: float, signed: bool = True) -> AxesImage:
    """Draw values in white for 0, in blue up to `limit`, and in red down to its negative."""
    limit = limit or 1.0
    colours, low = ("RdBu", -limit) if signed else ("Blues", 0)
    return axes.imshow(values, colours, vmin=low, vmax=limit, aspect="auto", interpolation="none")


def write_in_cells(image: AxesImage, texts: dict[tuple[int, int], str], size: float = 9) -> None:
    """Write each text in its (row, column), light on dark cells and dark on light ones."""
    colours = image.to_rgba(np.asarray(image.get_array()))
    for (row, column), text in texts.items():
        ink = "white" if colours[row, column, :3].mean() < 0.5 else "black"
        image.axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=size)
