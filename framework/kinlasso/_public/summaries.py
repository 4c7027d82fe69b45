"""The names of `kinlasso.plugin` that concern summaries."""

from kinlasso._data.sample import Sample
from kinlasso._interfaces.rounds import Approximation, Cohort, Isolates, Rounds

__all__: list[str] = ["Approximation", "Cohort", "Isolates", "Rounds", "Sample"]
