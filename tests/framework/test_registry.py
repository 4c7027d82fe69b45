import pytest
from typer.testing import CliRunner

import kinlasso_plugins.strategies
from kinlasso._cli import app
from kinlasso._interfaces import registry as _registry
from kinlasso._interfaces.registry import Registry, registry
from kinlasso.plugin import InputError, add_plugin, hookimpl
from kinlasso_plugins.penalties import L1, MCP

PLUGIN = """
from kinlasso.plugin import hookimpl
from kinlasso_plugins.penalties import MCP

@hookimpl
def {hook}(register):
    register({name!r}, MCP(5.0))
    {then}
"""


@pytest.fixture(autouse=True)
def fresh_registry():
    _registry.registry.cache_clear()
    yield
    _registry.registry.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(package, name="mine", hook="register_penalties", then="", source=PLUGIN):
        module = f"{package}_{tmp_path.name}"
        (tmp_path / f"{module}.py").write_text(source.format(name=name, hook=hook, then=then))
        (info := tmp_path / f"{package}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[kinlasso]\nplugin = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


def names():
    return [entry.name for entry in registry().entries("penalty")]


def test_an_installed_plugin_is_found_with_its_package(install):
    install("extra")
    assert registry().resolve("penalty", "mine") == MCP(5.0)
    assert [entry.package for entry in registry().entries() if entry.name == "mine"] == ["extra"]


def test_a_name_clash_names_both_packages(install):
    install("extra")
    install("other")
    with pytest.raises(InputError, match=r"(extra and other|other and extra) register the penalty 'mine'"):
        registry()


@pytest.mark.parametrize("first", [True, False])
def test_a_package_shadows_a_built_in_whichever_comes_first(first):
    class Theirs:
        @hookimpl
        def register_strategies(self, register):
            register("ridge", "theirs")

    found, packages = Registry(), [(Theirs(), "extra"), (kinlasso_plugins.strategies, "kinlasso")]
    for plugin, package in packages if first else reversed(packages):
        found.add(plugin, package)
    assert found.resolve("strategy", "ridge") == "theirs"


@pytest.mark.parametrize(
    "fault",
    [
        {"source": "import not_installed"},
        {"then": "1 / 0"},
        {"hook": "register_penalty"},
        {"source": "exit(1)"},
    ],
    ids=["import", "halfway", "misspelt hook", "exit"],
)
def test_a_broken_plugin_is_a_warning_and_the_rest_work(install, fault):
    install("broken", **fault)
    install("sound", name="other")
    with pytest.warns(UserWarning, match="The plugin broken failed"):
        found = names()
    assert {"l1", "other"} <= set(found)
    assert "mine" not in found


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(InputError, match="nearest is 'elastic-net'"):
        registry().resolve("penalty", "elasticnet")


def test_every_built_in_penalty_describes_itself_differently():
    lines = [entry.about for entry in registry().entries("penalty") if entry.package == "kinlasso"]
    assert all(lines)
    assert len(set(lines)) == len(lines)


def cell(name, penalty):
    class Notebook:
        @hookimpl
        def register_penalties(self, register):
            register(name, penalty)

    return Notebook


@pytest.mark.parametrize("make", [lambda kind: kind(), lambda kind: kind], ids=["object", "class"])
def test_adding_a_plugin_again_replaces_it(make):
    add_plugin(make(cell("first", L1())))
    add_plugin(make(cell("second", MCP())))
    assert "first" not in names()
    assert registry().resolve("penalty", "second") == MCP()


def test_the_list_says_what_is_shadowed_and_the_built_in_comes_back():
    add_plugin(cell("l1", MCP()))
    listed = CliRunner().invoke(app, ["plugins", "list"]).stdout.splitlines()
    assert [line.split()[0] for line in listed if "Shadows the built-in" in line] == ["l1"]
    add_plugin(cell("other", MCP()))
    assert registry().resolve("penalty", "l1") == L1()


def test_a_failed_replacement_keeps_the_earlier_plugin(install):
    install("extra")
    add_plugin(cell("first", MCP())())
    with pytest.raises(InputError, match="Both extra and Notebook"):
        add_plugin(cell("mine", L1())())
    assert registry().resolve("penalty", "first") == MCP()
    assert registry().resolve("penalty", "mine") == MCP(5.0)


def test_a_plugin_without_hooks_is_an_error():
    with pytest.raises(InputError, match="registers nothing"):
        add_plugin(L1())
