"""The command line. Commands import what is heavy only when they run, so that `--help` is instant."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from kinlasso import __version__
from kinlasso._cli import plugins
from kinlasso._cli.credible_sets import credible_sets
from kinlasso._cli.fit import compare, fit, tune
from kinlasso._cli.messages import reporting_errors
from kinlasso._cli.saved import coef, effects, evaluate, predict, recalibrate, report
from kinlasso._cli.summarize import summarize
from kinlasso._cli.theory import theory


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        with reporting_errors():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    fit,
    summarize,
    predict,
    coef,
    compare,
    evaluate,
    recalibrate,
    effects,
    credible_sets,
    report,
    tune,
    theory,
):
    app.command()(command)
app.add_typer(plugins.app, name="plugins")


def _print_version(wanted: bool) -> None:
    if wanted:
        print("kinlasso", __version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Sparse models for related data sets that borrow from each other."""


def main() -> None:
    app(prog_name="kinlasso")
