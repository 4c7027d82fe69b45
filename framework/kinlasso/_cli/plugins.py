"""`kinlasso plugins`: see what is installed, start a plugin, and check it."""

import re
import shutil
import sys
import tempfile
import textwrap
from importlib import resources
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from kinlasso._cli.messages import announcing_compilation, say
from kinlasso._errors import InputError, nearest
from kinlasso._interfaces.registry import HOOKS, Entry, registry
from kinlasso._printing import aligned

app = typer.Typer(help="List, start and check plugins.")

_TEMPLATE = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "init.py": "src/$module/__init__.py",
    "penalty.py": "src/$module/penalty.py",
    "mechanism.py": "src/$module/mechanism.py",
    "test_plugin.py": "tests/test_plugin.py",
}


@app.callback(invoke_without_command=True)
def _default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_plugins()


@app.command("list")
def list_plugins() -> None:
    """Show every name that is installed, with its kind and its package."""
    rows = [["name", "kind", "package", "about"]]
    for kind in HOOKS:
        for entry in registry().entries(kind):
            shadows = "Shadows the built-in. " * registry().shadows(entry)
            rows.append([entry.name, kind, entry.package, shadows + entry.about])
    # In a pipe, each name keeps to one line, for grep.
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    print(*aligned(rows, "<<<<", width), sep="\n")


@app.command()
def new(folder: Annotated[Path, typer.Argument(help="New or empty. Its name becomes the plugin's.")]) -> None:
    """Write an installable package: a penalty, a mechanism with its strategy, and their tests."""
    name = re.sub(r"[-_. ]+", "-", folder.resolve().name.lower()).strip("-").removeprefix("kinlasso-")
    if not re.fullmatch(r"[a-z0-9-]+", name) or name == "plugins":  # kinlasso_plugins holds the built-ins.
        raise InputError(
            f"A plugin cannot be called {folder.resolve().name!r}. Give the folder a name of its own, made"
            " of the letters a to z, digits and hyphens, such as my-idea."
        )
    names = {"name": name, "package": f"kinlasso-{name}", "module": f"kinlasso_{name}".replace("-", "_")}
    rivals = [entry for entry in registry().entries() if entry.package != names["package"]]
    for entry in rivals:
        if entry.name == name and entry.kind in ("penalty", "mechanism", "strategy"):
            raise InputError(
                f"{entry.package} already has a {entry.kind} called {name!r}. Choose another folder."
            )
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty, and nothing in it was changed.")
        for source, target in _TEMPLATE.items():
            text = (resources.files(__package__) / "template" / f"{source}.txt").read_text(encoding="utf-8")
            path = folder / Template(target).substitute(names)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Template(text).substitute(names), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    print(
        f"Wrote {names['package']} to {folder}. It adds a penalty, a mechanism and a strategy called {name}."
    )
    print(f"In that folder:\n\n    pip install -e '.[test]'\n    pytest\n    kinlasso plugins check {name}")


@app.command()
def check(
    names: Annotated[
        list[str] | None, typer.Argument(help="Names, kinds or packages. By default, all.")
    ] = None,
) -> None:
    """Run the conformance suite on what is installed, and exit with 1 if anything fails."""
    chosen = _chosen(registry().entries(), names or [], list(registry().failures))
    try:
        from kinlasso import testing
    except ImportError as error:
        raise InputError(str(error)) from error
    from hypothesis.configuration import set_hypothesis_home_dir

    failed = len(registry().failures)
    for package, reason in registry().failures.items():
        print(f"FAIL  {package} does not load: {reason}")
    with tempfile.TemporaryDirectory() as scratch, announcing_compilation():
        set_hypothesis_home_dir(scratch)  # Otherwise it leaves a folder wherever the command runs.
        for number, entry in enumerate(chosen, 1):
            title = f"{entry.kind} {entry.name} ({entry.package})"
            say(f"Checking {number} of {len(chosen)}: {entry.kind} {entry.name}")
            conforms = getattr(testing, f"check_{entry.kind}")
            # The built-ins are tested at length before a release, so a few cases show that they work here.
            share = 10 if entry.package == "kinlasso" and entry.name not in (names or ()) else 1
            try:
                conforms(entry.value, examples=max(conforms.__kwdefaults__["examples"] // share, 1))
            except testing.ConformanceError as error:
                failed += 1
                print(f"FAIL  {title}\n{textwrap.indent(str(error), ' ' * 6)}", flush=True)
            else:
                print(f"ok    {title}", flush=True)
    print(f"{len(chosen) + len(registry().failures) - failed} passed, {failed} failed.")
    if failed:
        raise typer.Exit(1)


def _chosen(entries: list[Entry], names: list[str], unloaded: list[str]) -> list[Entry]:
    """Return the entries that `names` asks for, with the built-ins last."""
    known = {word for entry in entries for word in (entry.name, entry.kind, entry.package)}
    for name in names:
        # The name may be one that a plugin which failed to load would have registered.
        if name not in known and not unloaded:
            raise InputError(f"No plugin, kind or package is called {name!r}.{nearest(name, sorted(known))}")
    chosen = [entry for entry in entries if not names or {entry.name, entry.kind, entry.package} & set(names)]
    return sorted(chosen, key=lambda entry: entry.package == "kinlasso")
