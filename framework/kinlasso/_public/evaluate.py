"""The names of `kinlasso.plugin` that concern evaluate."""

from kinlasso._data.arrays import partition
from kinlasso._interfaces.measures import Curve, Estimate, HeldOut, Measures, Recalibrator, Update

__all__: list[str] = ["Curve", "Estimate", "HeldOut", "Measures", "Recalibrator", "Update", "partition"]
