"""What programs written against the release may rely on, a fact a line, still holds.

The pinned file is the release's and never changes. Additions pass, as long as no released call notices them.
"""

import dataclasses
import inspect
import math
import pkgutil
from abc import ABC, abstractmethod
from collections import defaultdict
from inspect import Parameter
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import pytest
import typer
from sklearn.base import BaseEstimator

from kinlasso import TransferClassifier, TransferRegressor, compare, regularization_path
from kinlasso._cli import app
from kinlasso.plugin import add_plugin, hookimpl, registered
from kinlasso_plugins.tuners import Grid
from samples import related

PINNED = defaultdict(list)
"""The lines of the pinned file by their first word, such as "hook"; those of one word are under "python"."""
for line in (Path(__file__).parent / "fixtures" / "public-surface.txt").read_text("utf-8").splitlines():
    kind, _, rest = line.partition(" ")
    if "." in kind:
        kind, rest = "job" if kind.startswith("job.") else "python", line
    PINNED[kind].append(rest)

KINDS = "penalty", "loss", "solver", "mechanism", "strategy", "criterion", "tuner"
ABSTRACT = {
    "kinlasso.plugin.Candidate": {"problem"},
    "kinlasso.plugin.Criterion": {"score"},
    "kinlasso.plugin.Mechanism": {"apply"},
    "kinlasso.plugin.Solver": {"refusal", "solve"},
    "kinlasso.plugin.Strategy": {"candidate", "hyperparameters", "spaces"},
    "kinlasso.plugin.Tuner": {"tune"},
}
"""All that the release asked of subclasses."""
POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


def parsed(text):
    """The signature that prints as `text`. A default that a factory makes becomes an ellipsis."""
    return inspect.signature(eval(f"lambda {text[1:-1].replace('<factory>', '...')}: 0", {"inf": math.inf}))


def call_breaks(released, present):
    """Why a call that bound to one signature would fail, or mean something else, with another."""
    old, new = released.parameters, present.parameters
    places = [name for name, one in new.items() if one.kind in POSITIONAL]
    for place, (name, was) in enumerate(old.items()):
        now = new.get(name)
        if was.kind in VARIADIC:
            if all(one.kind != was.kind for one in new.values()):
                yield f"{was} is gone"
            elif was.kind == Parameter.VAR_POSITIONAL and len(places) > place:
                yield f"{places[place]} takes from {was}"
        elif now is None or now.kind in VARIADIC:
            yield f"{name} is gone"
        elif was.kind in POSITIONAL and places[place : place + 1] != [name]:
            yield f"{name} has left its position"
        elif now.kind == Parameter.POSITIONAL_ONLY != was.kind:
            yield f"{name} is no longer a keyword"
        elif was.default is not was.empty and now.default is now.empty:
            yield f"{name} is now required"
        elif was.default not in (was.empty, ...) and repr(now.default) != repr(was.default):
            yield f"{name} has another default"
    for name, now in new.items():
        if name not in old and now.default is now.empty and now.kind not in VARIADIC:
            yield f"{name} is new and required"


def instances_have(kind, name):
    """Whether a name is an attribute of a class, one of its fields, or named by one of its constructors."""
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    constructors = filter(inspect.isfunction, (base.__init__ for base in kind.__mro__))
    if issubclass(kind, BaseEstimator) and hasattr(kind(), name):
        return True
    return hasattr(kind, name) or name in fields or any(name in f.__code__.co_names for f in constructors)


def member_breaks(owner, line, abstract=()):
    """Why a line such as `fit(self, X)` is no longer true of a module, a class or an object."""
    name, bracket, parameters = line.partition("(")
    thing = getattr(owner, name, None)
    if not (instances_have if inspect.isclass(owner) else hasattr)(owner, name):
        yield f"{name} is gone"
    elif not bracket:
        if inspect.isclass(owner) and inspect.isfunction(thing):
            yield f"{name} is now a method"
    elif not callable(thing):
        yield f"{name} cannot be called"
    else:
        released = parsed(bracket + parameters)
        yield from call_breaks(released, inspect.signature(thing))
        if inspect.isclass(thing):
            required = set(getattr(thing, "__abstractmethods__", ()))
            yield from (f"{method} is now abstract" for method in sorted(required - set(abstract)))
            # The file lists a record's fields only as the parameters of its constructor.
            fields = [] if name == "Generic" else released.parameters
            yield from (f"{field} cannot be read" for field in fields if not instances_have(thing, field))


def command_breaks(command, lines):
    """Why lines such as `fit --output/-o (required)` are no longer true of a command and those below it."""
    own, below = [], defaultdict(list)
    for line in lines:
        first, _, rest = line.partition(" ")
        if hasattr(command, "commands") and not first.startswith("-"):
            below[first] += [rest] if rest else []
        else:
            own.append((first, rest == "(required)"))
    # Users give an argument by its position, so its name is free to change.
    arguments = (one for one in command.params if one.param_type_name == "argument")
    was_required = []
    for spellings, required in own:
        if spellings.startswith("-"):
            wanted = set(spellings.split("/"))
            now = next((one for one in command.params if wanted <= {*one.opts, *one.secondary_opts}), None)
        else:
            now = next(arguments, None)
        if now is None:
            yield f"{spellings} is gone"
        elif required:
            was_required.append(now)
    for one in command.params:
        if one.required and one not in was_required:
            yield f"{one.opts[0]} is now required"
    for name, inner in below.items():
        if name in command.commands:
            yield from (f"{name} {reason}" for reason in command_breaks(command.commands[name], inner))
        else:
            yield f"{name} is gone"


def test_no_pinned_line_goes_unchecked():
    assert PINNED.keys() == {"python", "job", "result", "fitted", "hook", "kinlasso", *KINDS}


def test_released_names_take_the_released_calls():
    found = []
    for line in PINNED["python"]:
        name = line.partition("(")[0]
        owner = name.rpartition(".")[0]
        try:
            reasons = member_breaks(
                pkgutil.resolve_name(owner), line[len(owner) + 1 :], ABSTRACT.get(name, ())
            )
        except (AttributeError, ImportError):
            reasons = [f"{owner} is gone"]
        found += [f"{name}: {reason}" for reason in reasons]
    assert found == []


def test_the_scorer_that_a_tuner_is_given_takes_the_released_calls():
    found = []

    class Inspecting(Grid):
        def tune(self, strategy, job):
            (line,) = PINNED["job"]
            found.append(
                list(member_breaks(job.scorer, line.removeprefix("job.scorer.").replace("self, ", "")))
            )
            return super().tune(strategy, job)

    TransferRegressor("separate", tuner=Inspecting(), cv=2).fit(*related())
    assert found == [[]]


def test_results_have_the_released_fields():
    X, y, task = related()
    results = {
        "Comparison": compare(X, y, task, ["separate"], cv=2, params={"lambda_task": 0.1}),
        "RegularizationPath": regularization_path(X, y, [0.1]),
    }
    fields = [line.split(".") for line in PINNED["result"]]
    assert [(result, name) for result, name in fields if not hasattr(results[result], name)] == []


def test_a_fitted_estimator_has_the_released_attributes():
    fitted = TransferClassifier().fit([[k] for k in range(10)], [0, 1] * 5)
    assert [name for name in PINNED["fitted"] if not hasattr(fitted, name)] == []


@pytest.mark.parametrize("hook", PINNED["hook"])
def test_a_released_hook_is_called(hook):
    calls = []
    implementation = hookimpl(lambda register: calls.append(callable(register)))
    add_plugin(SimpleNamespace(__name__="registers_nothing", **{hook: implementation}))
    assert calls == [True]


@pytest.mark.parametrize("kind", KINDS)
def test_released_plugins_are_registered(kind):
    assert set(PINNED[kind]) <= registered(kind).keys()


def test_released_command_lines_are_taken():
    assert list(command_breaks(typer.main.get_command(app), PINNED["kinlasso"])) == []


@pytest.mark.parametrize(
    ("released", "present", "reasons"),
    [
        ("(a, b=inf, *, c=({},))", "(a, b=inf, *, c=({},))", []),
        ("(a, b=1)", "(a, b=1, c=2, *, d=3, **more)", []),
        ("(a, *, b=1, c=2)", "(a=0, c=2, *, b=1)", []),
        ("(a=<factory>)", "(a=None)", []),
        ("(a, **settings)", "(a, *, b=1, **options)", []),
        ("(a, b)", "(b, a)", ["a has left its position", "b has left its position"]),
        ("(a, b=1)", "(a, c=0, b=1)", ["b has left its position"]),
        ("(a, b=1)", "(a, *, b=1)", ["b has left its position"]),
        ("(a, b=1)", "(a, c=1)", ["b is gone"]),
        ("(a, *, b=1)", "(a, **b)", ["b is gone"]),
        ("(a)", "(a, /)", ["a is no longer a keyword"]),
        ("(a=1)", "(a=2)", ["a has another default"]),
        ("(a=0)", "(a=False)", ["a has another default"]),
        ("(a=None)", "(a)", ["a is now required"]),
        ("(a=<factory>)", "(a)", ["a is now required"]),
        ("(a)", "(a, *, b)", ["b is new and required"]),
        ("(a, **settings)", "(a)", ["**settings is gone"]),
        ("(a, *rest)", "(a, b=1, *rest)", ["b takes from *rest"]),
    ],
)
def test_the_check_of_calls(released, present, reasons):
    assert list(call_breaks(parsed(released), parsed(present))) == reasons


class Base(ABC):
    def fit(self, X, y=None):
        return X, y

    @abstractmethod
    def score(self): ...


@dataclasses.dataclass
class Record(Base):
    size: int
    unit: dataclasses.InitVar[float]


@pytest.mark.parametrize(
    ("owner", "line", "abstract", "reasons"),
    [
        (Record, "fit(self, X)", (), []),
        (Record, "size", (), []),
        (SimpleNamespace(Base=Base), "Base()", {"score"}, []),
        (Record, "fit(self, X, y=0)", (), ["y has another default"]),
        (Record, "predict(self)", (), ["predict is gone"]),
        (Record, "fit", (), ["fit is now a method"]),
        (Record, "size(self)", (), ["size cannot be called"]),
        (SimpleNamespace(Base=Base), "Base()", (), ["score is now abstract"]),
        (SimpleNamespace(Record=Record), "Record(size, unit)", {"score"}, ["unit cannot be read"]),
    ],
)
def test_the_check_of_members(owner, line, abstract, reasons):
    assert list(member_breaks(owner, line, abstract)) == reasons


@pytest.mark.parametrize(
    ("lines", "reasons"),
    [
        (["fit data (required)", "fit --output/-o (required)"], []),
        (["fit table (required)", "fit --output (required)", "fit --seed (required)"], []),
        (["fit data (required)", "fit --output"], ["fit --output is now required"]),
        (["fit data (required)"], ["fit --output is now required"]),
        (["fit data", "fit --output (required)"], ["fit data is now required"]),
        (["fit data (required)", "fit --output (required)", "fit --seed/-s"], ["fit --seed/-s is gone"]),
        (["fit data (required)", "fit more", "fit --output (required)"], ["fit more is gone"]),
        (["fit data (required)", "fit --output (required)", "tune"], ["tune is gone"]),
    ],
)
def test_the_check_of_commands(lines, reasons):
    small = typer.Typer(add_completion=False, callback=lambda: None)

    @small.command()
    def fit(data: str, output: Annotated[str, typer.Option("--output", "-o")], seed: int = 0): ...

    assert list(command_breaks(typer.main.get_command(small), ["fit", *lines])) == reasons
