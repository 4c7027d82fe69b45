"""`kinlasso theory`: the errors to expect, before any data are collected."""

import dataclasses
import json
import re
from typing import TYPE_CHECKING, Annotated

import typer

from kinlasso._cli.options import assigned
from kinlasso._errors import InputError
from kinlasso._printing import aligned

if TYPE_CHECKING:
    from kinlasso.theory import Forecast


def theory(
    alpha: Annotated[str, typer.Option(help="Each task's rows per feature, the target first: 0.4,0.8.")],
    pi: Annotated[
        str, typer.Option(help="Shares of the features: common to all, then each task's own: 0.1,0.09,0.09.")
    ],
    sigma: Annotated[str, typer.Option(help="The noise's deviation: one for all tasks, or one each.")],
    strategy: Annotated[
        list[str] | None, typer.Option(help="May be repeated. By default, all with offset and support alone.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Fix lambda1, lambda2, kappa or delta_lambda."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object, keyed by strategy.")] = False,
) -> None:
    """Predict each strategy's least error on Gaussian data with many features."""
    from kinlasso.theory import Setting, optimize, strategies

    setting = Setting(_numbers("--alpha", alpha), _numbers("--pi", pi), _numbers("--sigma", sigma))
    params = assigned("--set", assignments)
    # If no strategy takes the params, the most general one says why.
    names = strategy or strategies(params) or ["joint"]
    forecasts = {name: optimize(setting, name, params) for name in names}
    if as_json:
        text = json.dumps({name: dataclasses.asdict(one) for name, one in forecasts.items()}, indent=2)
        # JSON has no word for infinity, but parsers round this number to it.
        print(re.sub(r"(?m): Infinity(,?)$", r": 1e999\1", text))
    else:
        print(*_table(forecasts, strategies()), sep="\n")


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers separated by commas, not {text!r}.") from None


def _table(forecasts: dict[str, "Forecast"], closed_form: list[str]) -> list[str]:
    columns = dict.fromkeys(["error", "pooled_error", "lambda1", "lambda2", "kappa", "delta_lambda"])
    columns |= {name: None for key, one in forecasts.items() if key not in closed_form for name in one.params}
    rows = [["strategy", *columns]]
    for name, forecast in forecasts.items():
        values = dataclasses.asdict(forecast) | forecast.params
        rows.append([name, *(f"{values[column]:.4g}" if column in values else "" for column in columns)])
    return aligned(rows, "<" + ">" * len(columns))
