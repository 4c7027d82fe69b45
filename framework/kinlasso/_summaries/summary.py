"""What one site sends to the coordinator."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from kinlasso._errors import counted, first_few
from kinlasso._model.atomic import write_atomically
from kinlasso._printing import Printed
from kinlasso._summaries.disclosure import Limits
from kinlasso._summaries.file import to_text
from kinlasso._summaries.reduction import Reduction
from kinlasso._summaries.withheld import list_withheld


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Printed):
    """A site's counts, means and scatter matrices. It prints as an account of all that it holds."""

    _reduction: Reduction

    @property
    def family(self) -> str:
        """The name of the outcome's family."""
        return self._reduction.family

    @property
    def round(self) -> int:
        """The round, counting from 1. Least squares needs only one."""
        return self._reduction.round

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the summary as JSON text, so that the file is either complete or as it was.

        Parameters
        ----------
        path : str or path
            The file. By convention, its name ends in ".kinsum".
        """
        write_atomically(path, to_text(self._reduction).encode())

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        rows = [[str(label), f"{task.whole.rows:,}"] for label, task in self._reduction.tasks.items()]
        return [["task", "rows"], *rows], "<>", list(self._account())

    def _account(self) -> Iterator[str]:
        found = self._reduction
        variables, width, tasks = found.variables, len(found.variables) + 2, found.tasks.values()
        classes = f", with the classes {first_few(found.classes)}" if found.classes else ""
        events = f", where {first_few(values)} is an event" if (values := found.roles.event_value) else ""
        outcome = ", ".join(found.outcome) or "y"
        yield f"Outcome: {outcome}{classes}{events}. Family: {self.family}. Round: {self.round}."
        yield f"Variables: {', '.join(map(str, variables.fills))}."
        yield (
            f"For each task, it holds the number of rows, their total weight, and the means and the {width} ×"
            f" {width} scatter matrix of the variables, the outcome and any offset."
        )
        if any(task.working for task in tasks):
            sliced = " The model met only the means of slices of the rows." * (found.min_count > 1)
            yield f"It holds them again as weighted by this round's model, and that model's deviance.{sliced}"
        if points := sum(len(own.baseline[0]) for own in tasks if own.baseline):
            yield f"It holds the baseline hazard at {counted(points, 'point')} in all."
        if unused := [name for name in variables.columns if name not in variables.kinds]:
            yield f"Of these columns it holds only the name: {', '.join(unused)}."
        if withheld := list_withheld({task: own.withheld for task, own in found.tasks.items()}, most=10_000):
            yield f"Withheld: {withheld}."
        yield (
            "It counts the empty cells and the rows that were left out. It holds no row, and no least or"
            " greatest value."
        )
        lowered = ", LOWERED by the site" * Limits(found.min_count, found.rows_per_feature).lowered
        least = counted(found.min_count, "group" if any(task.independent_rows for task in tasks) else "row")
        yield (
            f"Limits{lowered}: at least {least} for any level, value or hole, and {found.rows_per_feature:g}"
            " for each feature."
        )
