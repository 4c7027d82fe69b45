"""The conditional search space: a strategy, then a penalty, a case, and that case's hyperparameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from optuna.trial import BaseTrial

from kinlasso.plugin import Params, Range, Space
from kinlasso_plugins.tuners.optuna.contenders import Pair

INTERVAL = "interval"


class Span(TypedDict):
    """A `Range` or a fixed value as strict JSON, in which infinity is the text "inf"."""

    values: list[float | str]
    interval: list[float] | None
    log: bool


Tree = dict[str, dict[str, list[dict[str, Span]]]]
"""A study stores its space as `tree[strategy][penalty][case][hyperparameter]`."""


def as_tree(spaces: Mapping[Pair, Sequence[Space]], grids_only: bool = False) -> Tree:
    """Return the spaces as a tree. With `grids_only`, each range has its grid in place of its interval."""
    tree: Tree = {}
    for (strategy, penalty), cases in spaces.items():
        tree.setdefault(strategy, {})[penalty] = [
            {k: _span(v, grids_only) for k, v in case.items()} for case in cases
        ]
    return tree


def _span(declared: Range | float, grid_only: bool) -> Span:
    span = declared if isinstance(declared, Range) else Range((declared,))
    span = Range(span.grid) if grid_only else span
    return Span(
        values=[float(value) if math.isfinite(value) else str(value) for value in span.isolated],
        interval=None if span.low is None or span.high is None else [float(span.low), float(span.high)],
        log=span.log,
    )


@dataclass
class SearchSpace:
    """Suggests a trial's parameters from a `Tree`.

    Strategies that declare a hyperparameter alike share its name in the study, so the sampler learns
    from all of them at once. Where the declarations differ, later ones get a prefix: "global.kappa".
    """

    tree: Tree
    _declarations: dict[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Names are assigned in the tree's order, and not in that of the draws, to be the same in every run.
        for strategy, penalties in self.tree.items():
            self._name("penalty", list(penalties), [strategy])
            for penalty, cases in penalties.items():
                for number, case in enumerate(cases):
                    for name, span in case.items():
                        self._name(name, span, [strategy, penalty, str(number)])

    @property
    def size(self) -> float:
        """The number of points, which is infinite if there is an interval."""
        cases = [case for penalties in self.tree.values() for some in penalties.values() for case in some]
        return sum(
            math.prod(math.inf if span["interval"] else len(span["values"]) for span in case.values())
            for case in cases
        )

    def draw(self, trial: BaseTrial) -> tuple[Pair, Params]:
        """Return the strategy, penalty and hyperparameters that a trial suggests or a `FixedTrial` holds."""
        strategy = _suggest_choice(trial, "strategy", list(self.tree))
        titles = list(self.tree[strategy])
        penalty = _suggest_choice(trial, self._name("penalty", titles, [strategy]), titles)
        cases = self.tree[strategy][penalty]
        number = self.case(trial, (strategy, penalty))
        point = {
            name: _suggest_number(trial, self._name(name, span, [strategy, penalty, str(number)]), span)
            for name, span in cases[number].items()
        }
        return (strategy, penalty), point

    def case(self, trial: BaseTrial, pair: Pair) -> int:
        """Return the number of the case that a trial suggests or holds."""
        strategy, penalty = pair
        scope = strategy if len(self.tree[strategy]) == 1 else f"{strategy}.{penalty}"
        return int(_suggest_choice(trial, f"{scope}.case", range(len(self.tree[strategy][penalty]))))

    def _name(self, name: str, declared: Span | list[str], scope: list[str]) -> str:
        """Return the name in the study, with the shortest prefix that no other declaration uses."""
        if _is_constant(declared):  # It is never suggested, so it leaves the name to others.
            return name
        names = (".".join([*scope[:depth], name]) for depth in range(len(scope) + 1))
        return next(name for name in names if self._declarations.setdefault(name, declared) == declared)


def _is_constant(declared: Span | list[str]) -> bool:
    if isinstance(declared, list):
        return len(declared) == 1
    return declared["interval"] is None and len(declared["values"]) == 1


def _suggest_choice(trial: BaseTrial, name: str, choices: Sequence[Any]) -> Any:
    return choices[0] if len(choices) == 1 else trial.suggest_categorical(name, choices)


def _suggest_number(trial: BaseTrial, name: str, span: Span) -> float:
    if span["interval"] is None:
        return float(_suggest_choice(trial, name, span["values"]))
    place = _suggest_choice(trial, f"{name}_at", [INTERVAL, *map(str, span["values"])])
    low, high = span["interval"]
    return trial.suggest_float(name, low, high, log=span["log"]) if place == INTERVAL else float(place)
