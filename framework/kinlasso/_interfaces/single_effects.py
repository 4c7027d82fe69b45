"""The part in which a strategy says which columns carry the signal, for `credible_sets` and the report."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from kinlasso._data.arrays import Floats, Ints, Label
from kinlasso._interfaces.part import Part


class CredibleSet(NamedTuple):
    """Some input `columns`, by number and the likeliest first, of which one carries an effect.

    Each has a `probability` of being that one. `differs` is the probability that the effect is not the same
    in all tasks, or NaN with one task. `task` is the task that alone has it, if that is nearly certain.
    """

    columns: tuple[int, ...]
    probability: tuple[float, ...]
    differs: float
    task: Label | None


@dataclass(frozen=True, eq=False)
class SingleEffects(Part):
    """The credible `sets`, and for each of the `candidates` among the columns its probability of `inclusion`.

    `is_full` tells whether the search stopped at its limit on the number of effects.
    """

    name = "single effects"
    sets: tuple[CredibleSet, ...]
    candidates: Ints
    inclusion: Floats
    is_full: bool

    def agrees_with(self, model: Any) -> bool:
        known = {*self.candidates.tolist()} & {*range(len(model.schema.columns))}
        whole = all(
            known >= {*one.columns} and 0 < len(one.columns) == len(one.probability) for one in self.sets
        )
        return whole and self.candidates.shape == self.inclusion.shape == (len(known),)
