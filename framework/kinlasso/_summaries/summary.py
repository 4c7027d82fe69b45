"""What one site sends to the coordinator."""

import os
from dataclasses import dataclass, field
from typing import Any

from kinlasso._errors import counted, first_few
from kinlasso._input.labels import Label
from kinlasso._model.atomic import write_atomically
from kinlasso._printing import Printed
from kinlasso._summaries.disclosure import Limits, list_withheld
from kinlasso._summaries.file import to_text
from kinlasso._summaries.reduction import Reduction


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Printed):
    """A site's counts, means and scatter matrices. It prints as an account of all that it holds.

    Attributes
    ----------
    family : str
        The family of the outcome.
    round : int
        The round, counting from 1. The Gaussian family needs only one.
    """

    _reduction: Reduction
    family: str
    round: int
    _start: str
    """The digest of the model at which this round was made, or nothing in the first."""
    _outcome_names: tuple[str, ...]
    _classes: tuple[Label, ...] | None
    _late_entry: bool
    _limits: Limits
    _roles: dict[str, Any] = field(default_factory=dict)
    """If the command line made it, this names the table's columns for y, the task and so on."""
    _event: Label | None = None
    """Of two classes, the one that outputs describe."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the summary as JSON text, so that the file is either complete or as it was.

        Parameters
        ----------
        path : str or path
            The file. By convention, its name ends in ".kinsum".
        """
        write_atomically(path, to_text(self).encode())

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        found, limits = self._reduction, self._limits
        plain, width = found.plain, len(found.plain.terms) + 2
        rows = [
            ["task", "rows"],
            *([str(t), f"{n:,}"] for t, n in zip(plain.tasks, plain.rows[:, 0], strict=True)),
        ]
        outcome = ", ".join(self._outcome_names) or "y"
        classes = f", with the classes {first_few(self._classes)}" if self._classes else ""
        events = (
            f", where {first_few(values)} is an event" if (values := self._roles.get("event_value")) else ""
        )
        sentences = [
            f"Outcome: {outcome}{classes}{events}. Family: {self.family}. Round: {self.round}.",
            f"Terms: {', '.join(map(str, plain.terms.fills))}.",
            f"For each task, it holds the number of rows, their total weight, and the means and the {width} ×"
            f" {width} scatter matrix of the terms, the outcome and any offset.",
        ]
        if found.working:
            sentences.append(
                "It holds them again as weighted by this round's model, and that model's deviance."
                + " The model met only the means of slices of the rows." * (limits.min_count > 1)
            )
        if points := sum(own.shape[1] for own in found.baselines.values()):
            sentences.append(f"It holds the baseline hazard at {counted(points, 'point')} in all.")
        if unused := [name for name in plain.terms.columns if name not in plain.terms.kinds]:
            sentences.append(f"Of these columns it holds only the name: {', '.join(unused)}.")
        if found.withheld:
            sentences.append(f"Withheld: {list_withheld(found.withheld, most=10_000)}.")
        unit = "group" if found.independent_rows else "row"
        sentences += [
            "It counts the empty cells and the rows that were left out. It holds no row, and no least or"
            " greatest value.",
            f"Limits{', LOWERED by the site' * limits.lowered}: at least {counted(limits.min_count, unit)}"
            f" for any level, value or hole, and {limits.rows_per_feature:g} for each feature.",
        ]
        return rows, "<>", sentences
