"""The names of `kinlasso.plugin` that concern schema."""

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._data.tasks import Tasks

__all__: list[str] = ["Bools", "Floats", "Ints", "Matrix", "Tasks"]
