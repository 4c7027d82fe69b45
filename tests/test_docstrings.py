"""Every public name has a numpydoc docstring that matches its signature, and every example runs.

What analysts call describes every parameter and result. The plugin interfaces, whose readers have the typed
signatures, describe only those of which there is more to say, such as a shape or a unit.
"""

import ast
import doctest
import functools
import importlib
import inspect
import re
from dataclasses import is_dataclass
from pathlib import Path

import griffe
import pytest
from numpydoc.docscrape import NumpyDocString

from kinlasso._analysis.combined import Combined
from kinlasso._analysis.comparison import Comparison
from kinlasso._analysis.effects.result import Effects
from kinlasso._analysis.evaluate.evaluation import Evaluation
from kinlasso._analysis.regularization_path import RegularizationPath
from kinlasso._interfaces.registry import registry

ROOT = Path(__file__).parents[1]
SOURCES = ROOT / "framework", ROOT / "plugins"
BUILT_INS = "criteria families losses mechanisms penalties selectors stages terms tuners wrappers".split()  # noqa: SIM905
MODULES = [
    *(f"kinlasso{part}" for part in ("", ".datasets", ".plots", ".plugin", ".testing", ".theory")),
    *(f"kinlasso_plugins.{part}" for part in BUILT_INS),
]
COMPILES = re.compile(
    r"(\.fit\w*|compare|regularization_path|optimize|check_\w+|stratum_\w+)\(|@kernel|@compiled"
    r"|import (Group|SparseGroup|MultiTask|Logistic)"
)
"""An example that matches makes numba compile, which takes seconds or more."""


def examples():
    # doctest's own finder passes over the docstrings of generic functions, which are instances.
    for path in sorted(path for source in SOURCES for path in source.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ">>>" in (
                text := ast.get_docstring(node) or ""
            ):
                line = node.body[0].lineno - 1
                name = f"{path.parent.name}/{path.name}:{getattr(node, 'name', 'module')}"
                test = doctest.DocTestParser().get_doctest(
                    text, {"__name__": "__main__"}, name, str(path), line
                )
                yield pytest.param(test, id=name, marks=[pytest.mark.full] if COMPILES.search(text) else [])


@pytest.mark.parametrize("example", list(examples()))
def test_the_example_runs(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry(), "_added", dict(registry()._added))  # An example may add a plugin.
    report = []
    assert not doctest.DocTestRunner(verbose=False).run(example, out=report.append).failed, "".join(report)


def ours(thing):
    """Whether kinlasso defines this."""
    module = getattr(thing, "__module__", None) or ""
    return module.startswith("kinlasso")


def parameters(function):
    found = {name for name in inspect.signature(function).parameters if not name.startswith("_")}
    return (found & function.__dataclass_fields__.keys() if is_dataclass(function) else found) - {
        "self",
        "cls",
    }


def names(entries):
    return {name.strip(" *") for entry in entries for name in entry.name.split(",")}


def faults(text, function=None, complete=True):
    """Yield what a docstring lacks. With a function or a class, it must also match the signature."""
    doc = NumpyDocString(inspect.cleandoc(text or ""))
    if len(doc["Summary"]) != 1 or not re.fullmatch(r"[^a-z]\S* .+\.", doc["Summary"][0]):
        yield "has no summary sentence on one line"
    if function is None:
        return
    wanted, given = parameters(function), names(doc["Parameters"])
    if inspect.isclass(function):
        given |= names(doc["Attributes"]) & wanted
    else:
        returns = inspect.signature(function).return_annotation not in (None, "None")
        if returns != bool(doc["Returns"] or doc["Yields"]) and (complete or not returns):
            yield "does not say what it returns" if returns else "documents a result, but returns None"
    if complete and wanted - given:
        yield f"does not document {sorted(wanted - given)}"
    if given - wanted:
        yield f"documents {sorted(given - wanted)}, which it does not take"
    defaults = {name: repr(one.default) for name, one in inspect.signature(function).parameters.items()}
    for entry in doc["Parameters"]:  # The reference shows the first name's default for all of an entry.
        if len({defaults[name] for name in names([entry]) & wanted}) > 1:
            yield f"describes {entry.name} together, but their defaults differ"
    for entry in (*doc["Parameters"], *doc["Attributes"], *doc["Returns"]):
        if not entry.desc:
            yield f"does not describe {entry.name or entry.type}"


def class_faults(kind, complete=True):
    is_built = not (issubclass(kind, Exception) or getattr(kind, "_is_protocol", False))
    for fault in faults(vars(kind).get("__doc__"), kind if is_built else None, complete):
        yield f" {fault}"
    owners = [base for base in kind.__mro__ if ours(base)]
    for key in sorted({key for base in owners for key in vars(base) if not key.startswith("_")}):
        member = getattr(kind, key, None)
        # The members that this one overrides come last, and the docstring of any of them will do.
        versions = [getattr(base, key) for base in owners if key in vars(base) and hasattr(base, key)]
        if isinstance(member, property | functools.cached_property):
            found = [list(faults(one.__doc__)) for one in versions if hasattr(one, "__get__")]
        elif inspect.isroutine(member) and ours(member):
            found = [list(faults(one.__doc__, member, complete)) for one in versions]
        else:
            continue
        if all(found):
            yield from (f".{key} {fault}" for fault in found[0])


@functools.cache
def source_tree(package):
    return griffe.load(package, search_paths=SOURCES)


def public_faults(module):
    complete = not module.__name__.startswith(("kinlasso.plugin", "kinlasso.testing", "kinlasso_plugins"))
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.isclass(thing) and ours(thing):
            yield from (name + fault for fault in class_faults(thing, complete))
        elif callable(thing) and ours(thing):
            yield from (f"{name} {fault}" for fault in faults(thing.__doc__, thing, complete))
        else:  # The docstring of a type alias or a constant exists only in the source.
            package, _, rest = f"{module.__name__}.{name}".partition(".")
            docstring = source_tree(package)[rest].docstring
            yield from (f"{name} {fault}" for fault in faults(docstring and docstring.value))


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_is_documented(module):
    found = list(public_faults(importlib.import_module(module)))
    assert not found, "\n".join(found)


@pytest.mark.parametrize("result", [Combined, Comparison, Effects, Evaluation, RegularizationPath])
def test_the_results_are_documented(result):
    assert not list(class_faults(result))


@pytest.mark.parametrize("module", MODULES)
def test_the_reference_includes_every_public_module(module):
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api*.md"))
    assert f"\n::: {module}\n" in pages


def test_a_docstring_that_disagrees_with_its_signature_is_caught():
    def scale(x, factor, shift=0) -> float:
        """scaled

        Parameters
        ----------
        x, shift : float
        by : float
            The factor.
        """

    assert list(faults(scale.__doc__, scale)) == [
        "has no summary sentence on one line",
        "does not say what it returns",
        "does not document ['factor']",
        "documents ['by'], which it does not take",
        "describes x, shift together, but their defaults differ",
        "does not describe x, shift",
    ]
