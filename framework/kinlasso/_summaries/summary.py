"""What one site sends to the coordinator."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from kinlasso._errors import counted, first_few
from kinlasso._model.atomic import write_atomically
from kinlasso._printing import Printed
from kinlasso._summaries.disclosure import Limits
from kinlasso._summaries.file import Heading, to_text
from kinlasso._summaries.reduction import Reduction
from kinlasso._summaries.withheld import list_withheld


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Printed):
    """A site's counts, means and scatter matrices. It prints as an account of all that it holds."""

    _heading: Heading
    _reduction: Reduction

    @property
    def family(self) -> str:
        """The name of the outcome's family."""
        return self._heading.family

    @property
    def round(self) -> int:
        """The round, counting from 1. Least squares needs only one."""
        return self._heading.round

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the summary as JSON text, so that the file is either complete or as it was.

        Parameters
        ----------
        path : str or path
            The file. By convention, its name ends in ".kinsum".
        """
        write_atomically(path, to_text(self._heading, self._reduction).encode())

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        plain = self._reduction.plain
        rows = [[str(task), f"{n:,}"] for task, n in zip(plain.tasks, plain.rows[:, 0], strict=True)]
        return [["task", "rows"], *rows], "<>", [self._subject(), *self._contents(), self._limits()]

    def _subject(self) -> str:
        heading = self._heading
        outcome = ", ".join(heading.outcome) or "y"
        if heading.classes:
            outcome += f", with the classes {first_few(heading.classes)}"
        if events := heading.roles.event_value:
            outcome += f", where {first_few(events)} is an event"
        return f"Outcome: {outcome}. Family: {self.family}. Round: {self.round}."

    def _contents(self) -> Iterator[str]:
        found = self._reduction
        variables, width = found.plain.variables, len(found.plain.variables) + 2
        yield f"Terms: {', '.join(map(str, variables.fills))}."
        yield (
            f"For each task, it holds the number of rows, their total weight, and the means and the {width} ×"
            f" {width} scatter matrix of the terms, the outcome and any offset."
        )
        if found.working:
            sliced = " The model met only the means of slices of the rows." * (self._heading.min_count > 1)
            yield f"It holds them again as weighted by this round's model, and that model's deviance.{sliced}"
        if points := sum(len(own.baseline[0]) for own in found.notes.values() if own.baseline):
            yield f"It holds the baseline hazard at {counted(points, 'point')} in all."
        if unused := [name for name in variables.columns if name not in variables.kinds]:
            yield f"Of these columns it holds only the name: {', '.join(unused)}."
        if withheld := list_withheld({task: own.withheld for task, own in found.notes.items()}, most=10_000):
            yield f"Withheld: {withheld}."
        yield (
            "It counts the empty cells and the rows that were left out. It holds no row, and no least or"
            " greatest value."
        )

    def _limits(self) -> str:
        limits = Limits(self._heading.min_count, self._heading.rows_per_feature)
        unit = "group" if any(own.independent_rows for own in self._reduction.notes.values()) else "row"
        return (
            f"Limits{', LOWERED by the site' * limits.lowered}: at least {counted(limits.min_count, unit)}"
            f" for any level, value or hole, and {limits.rows_per_feature:g} for each feature."
        )
