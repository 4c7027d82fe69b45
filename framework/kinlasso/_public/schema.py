"""The names of `kinlasso.plugin` that concern the data and its terms."""

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.term import Basis, Column, Knots, Levels, Line, Product, Term

__all__: list[str] = [
    "Basis",
    "Bools",
    "Column",
    "Floats",
    "Ints",
    "Knots",
    "Levels",
    "Line",
    "Matrix",
    "Product",
    "Tasks",
    "Term",
]
