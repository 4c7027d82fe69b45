"""What programs may rely on, a fact a line. A release may add lines to the pinned file, and change none.

`python tests/test_public_surface.py` prints the present lines.
"""

import dataclasses
import importlib
import inspect
from pathlib import Path

import typer

from kinlasso import TransferClassifier
from kinlasso._analysis.comparison import Comparison
from kinlasso._analysis.regularization_path import RegularizationPath
from kinlasso._cli import app
from kinlasso._interfaces import hooks
from kinlasso._interfaces.registry import registry
from kinlasso._search.scorer import Scorer

PINNED = Path(__file__).parent / "fixtures" / "public-surface.txt"
MODULES = [
    *(f"kinlasso{part}" for part in ("", ".datasets", ".plots", ".plugin", ".testing", ".theory")),
    *(f"kinlasso_plugins.{part}" for part in ("criteria", "losses", "mechanisms", "penalties", "tuners")),
]
KINDS = "penalty", "loss", "solver", "mechanism", "strategy", "criterion", "tuner"


def ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("kinlasso")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters]))


def members(name, thing):
    if not (ours(thing) and callable(thing)) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        yield name
        return
    yield name + signature(thing)
    owners = [base for base in thing.__mro__ if ours(base)] if inspect.isclass(thing) else []
    fields = {field.name for field in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else set()
    found = {key for base in owners for key in vars(base) if not key.startswith(("_", "set_"))}
    for key in sorted(found - fields - set(getattr(thing, "_fields", ()))):
        value = getattr(thing, key)
        yield f"{name}.{key}{signature(value) if callable(value) else ''}"


def commands(words, command):
    for option in command.params:
        yield f"{words} {'/'.join(option.opts + option.secondary_opts)}{' (required)' * option.required}"
    for name, inner in getattr(command, "commands", {}).items():
        yield f"{words} {name}"
        yield from commands(f"{words} {name}", inner)


def surface():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    yield from members("job.scorer.score", Scorer.score)
    for result in Comparison, RegularizationPath:
        yield from (f"result {result.__name__}.{field.name}" for field in dataclasses.fields(result))
    fitted = TransferClassifier().fit([[k] for k in range(10)], [0, 1] * 5)
    yield from (f"fitted {name}" for name in sorted(vars(fitted)) if name.endswith("_"))
    yield from (f"hook {name}" for name in vars(hooks) if name.startswith("register_"))
    for kind in KINDS:
        yield from (
            f"{kind} {entry.name}" for entry in registry().entries(kind) if entry.package == "kinlasso"
        )
    yield from commands("kinlasso", typer.main.get_command(app))


def test_the_public_surface_is_as_pinned():
    assert sorted(surface()) == sorted(PINNED.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    print(*surface(), sep="\n")
