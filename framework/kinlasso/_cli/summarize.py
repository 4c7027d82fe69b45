"""`kinlasso summarize`, and `kinlasso fit` on its files."""

import shlex
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from kinlasso._cli.messages import say
from kinlasso._cli.options import Options, TableOptions, check_output, with_options
from kinlasso._errors import InputError, first_few

if TYPE_CHECKING:
    from kinlasso._cli.request import Request
    from kinlasso._model.model import Model

_SETTINGS = "as_is", "weight_kind", "event_value"
"""These options go to `summarize`, and to `fit` on summaries too."""


@with_options
def summarize(
    table: TableOptions,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.kinsum", help="Where to save the summary.")
    ],
    name: Annotated[
        str | None, Option(metavar="TASK", help="The site's name, if no column names each row's task.")
    ] = None,
    at: Annotated[Path | None, Option(metavar="MODEL", help="The model of the round before.")] = None,
    min_count: Annotated[
        int, Option(metavar="N", min=1, help="The fewest people whom anything that is sent may describe.")
    ] = 3,
    rows_per_feature: Annotated[
        float, Option(metavar="N", min=0, help="The fewest people that a task needs for each feature.")
    ] = 3.0,
) -> None:
    """Reduce a site's table to means and scatter matrices, which a coordinator fits without its rows."""
    check_output(output, *table.inputs, at)
    if name and (table.task or table.task_from):
        raise InputError("Give --task, a column, or --name, for all rows, but not both.")
    import kinlasso
    from kinlasso._cli.request import read_request

    before = kinlasso.load(at) if at else None
    family = table.family or (before._model.link.name if before else None)
    request = read_request(replace(Options(**vars(table)), family=family))
    arguments = request.arguments | {
        key: request.settings[key] for key in _SETTINGS if key in request.settings
    }
    if arguments["task"] is None:
        arguments["task"] = name or table.data.name.partition(".")[0]
    limits: dict[str, Any] = {"min_count": min_count, "rows_per_feature": rows_per_feature}
    summary = kinlasso.summarize(
        **arguments, family=request.family if table.family or not at else None, at=before, **limits
    )
    found = replace(summary._reduction, outcome=request.roles.outcome_columns, roles=request.roles)
    summary = replace(summary, _reduction=found)
    summary.save(output)
    print(summary)
    say(f"Saved {output}.")


def read_summaries(options: Options, paths: list[Path]) -> "Request":
    """Read the settings for a fit to summaries. The columns' roles are those on which the sites agree."""
    from kinlasso._cli.request import Request
    from kinlasso._input.roles import Roles
    from kinlasso._summaries.collection import collect

    for flag in {field.name for field in fields(TableOptions)} - {"data", "more", "family", *_SETTINGS}:
        if getattr(options, flag):
            raise InputError(f"--{flag.replace('_', '-')} is for reading a table, so it goes to `summarize`.")
    first, *others = collect(paths).values()
    if options.family not in (None, first.family):
        raise InputError(f"{paths[0]} has the family {first.family}, not {options.family}.")
    agreed = {
        role: own
        for role, own in vars(first.roles).items()
        if own and all(getattr(other.roles, role) == own for other in others)
    }
    roles = replace(Roles(y=first.outcome), **agreed)
    return Request.of(options, first.family, bool(first.classes), roles, column=lambda _: None)


def next_round(model: "Model", output: Path) -> str:
    """Say whether another round is worth it, and who must do what."""
    sites, extras = first_few(model.tasks + model.lenders, 12), model.extras
    final = f"This model is final: send {output} to the sites. It holds every task's coefficients."
    if "round" not in extras:
        return final
    moved = f"Round {extras['round']} changed the linear predictor by {extras['change']:.2g}"
    if not extras["another_round"]:
        return f"{moved}, and another is not worth it.\n{final}"
    return (
        f"{moved}, so another is worth it.\nSend {output} to {sites}.\nEach site repeats its `kinlasso"
        f" summarize` command with --at {shlex.quote(output.name)}, and sends the new summary back."
    )
