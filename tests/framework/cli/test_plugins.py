"""`kinlasso plugins`, and a plugin's life from its template to a model that outlives it."""

import os
import subprocess
import sys
import tomllib

import numpy as np
import pytest
from typer.testing import CliRunner

from kinlasso import load
from kinlasso._cli import app
from kinlasso._interfaces.registry import registry


def run(*arguments, code=0):
    result = CliRunner().invoke(app, ["plugins", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A new plugin's folder. Its metadata is written as an installer would, to a path of its own."""
    folder = tmp_path / "My Idea"
    run("new", folder)
    project = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    ((name, module),) = project["entry-points"]["kinlasso"].items()
    (info := folder / "src" / f"{module}-0.1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0.1.0\n")
    (info / "entry_points.txt").write_text(f"[kinlasso]\n{name} = {module}\n")
    monkeypatch.syspath_prepend(folder / "src")
    registry.cache_clear()
    yield folder
    registry.cache_clear()
    for loaded in [loaded for loaded in sys.modules if loaded.startswith(module)]:
        del sys.modules[loaded]


def python(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(folder / "src")}
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True)


def test_the_list_has_a_line_per_name(installed):
    lines = [line.split(maxsplit=3) for line in run().stdout.splitlines()]
    assert ["l1", "penalty", "kinlasso", "The Lasso: λ·|w|."] in lines
    assert [line[1] for line in lines if line[::2] == ["my-idea", "kinlasso-my-idea"]] == [
        "penalty",
        "mechanism",
        "strategy",
    ]
    assert {("cox", "family"), ("curve", "term")} < {(name, kind) for name, kind, *_ in lines}
    assert len(lines) == 1 + len(registry().entries())
    assert run("list").stdout == run().stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("full", "not empty"),
        ("full/notes", "Cannot write"),
        ("group", "kinlasso already has a penalty called 'group'"),
        ("plugins", "cannot be called"),
        ("idée", "cannot be called"),
    ],
)
def test_new_refuses_and_changes_nothing(tmp_path, name, message):
    (tmp_path / "full").mkdir()
    (tmp_path / "full" / "notes").write_text("mine")
    assert message in run("new", tmp_path / name, code=2).stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["full", "notes"]


def test_check_shows_the_failing_case_and_exits_with_1(installed):
    penalty = installed / "src" / "kinlasso_my_idea" / "penalty.py"
    penalty.write_text(penalty.read_text("utf-8").replace("), step * lam)", "), lam)"), "utf-8")
    (installed / "src" / "kinlasso_my_idea" / "__init__.py").write_text(
        "from kinlasso.plugin import hookimpl\nfrom .penalty import Lopsided\n"
        "@hookimpl\ndef register_penalties(register): register('my-idea', Lopsided())"
    )
    text = run("check", "kinlasso-my-idea", code=1).stdout
    assert text.startswith("FAIL  penalty my-idea (kinlasso-my-idea)\n      prox gives the w that minimises")
    assert "Smallest failing case:" in text
    assert text.endswith("0 passed, 1 failed.\n")


def test_check_fails_a_plugin_that_does_not_load(installed):
    (installed / "src" / "kinlasso_my_idea" / "penalty.py").write_text("import not_installed")
    assert "FAIL  kinlasso-my-idea does not load" in run("check", "my-idea", code=1).stdout


def test_check_samples_the_built_ins_unless_they_are_named(installed, monkeypatch):
    tried = []
    monkeypatch.setattr("kinlasso.testing.check_penalty", lambda _, *, examples=100: tried.append(examples))
    run("check", "penalty", "scad")
    assert tried[0] == 100
    assert sorted(tried) == [10] * (len(tried) - 2) + [100, 100]


def test_check_names_what_it_does_not_know():
    assert "nearest is 'scad'" in run("check", "scat", code=2).stderr


@pytest.mark.full
def test_the_template_passes_its_tests_and_its_model_outlives_it(installed):
    python(installed, "-m", "pytest", "-q")
    script = """
import numpy as np
from kinlasso import TransferRegressor
from kinlasso.datasets import make_two_stage

data = make_two_stage(40)
model = TransferRegressor("my-idea", penalty="my-idea").fit(data.X, data.y, data.task)
model.save("model.kin")
np.savez("expected.npz", X=data.X, task=data.task, prediction=model.predict(data.X, data.task))
"""
    python(installed, "-c", script)
    (installed / "src").rename(installed / "uninstalled")
    registry.cache_clear()
    assert "my-idea" not in run().stdout
    with np.load(installed / "expected.npz") as arrays:
        model, expected = load(installed / "model.kin"), dict(arrays)
    assert (model.strategy, model.penalty) == ("my-idea", "my-idea")
    assert model.coef_.any()
    np.testing.assert_array_equal(model.predict(expected["X"], expected["task"]), expected["prediction"])
