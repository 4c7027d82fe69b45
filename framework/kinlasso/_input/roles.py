"""The columns of a table that are not features, and the codes by which the table was read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Roles:
    """What the command line was told of a table, so that new rows are read alike. Python names no roles."""

    y: tuple[str, ...] = ()
    task: str | None = None
    event: str | None = None
    start: str | None = None
    groups: str | None = None
    weight: str | None = None
    offset: str | None = None
    na: tuple[str, ...] = ()
    """The codes for a missing value."""
    event_value: tuple[str, ...] = ()
    """The values that mark the event."""
    task_from: str | None = None
    """Either "sheet" or "file", if those were the tasks."""

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        """The columns of y, with the start and the event of a survival time."""
        return tuple(filter(None, (self.start, *self.y, self.event)))

    @property
    def columns(self) -> set[str]:
        """All columns that have a role."""
        return {*self.outcome_columns, *filter(None, (self.task, self.groups, self.weight, self.offset))}
