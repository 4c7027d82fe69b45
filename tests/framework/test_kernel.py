"""The ways in which a disk cache of compiled code goes wrong, each in fresh processes."""

import json
import os
import subprocess
import sys

import pytest

from kinlasso.plugin import compiled, kernel

LOOP = """
from kinlasso.plugin import kernel, prox

@kernel
def loop(penalty, x):
    return prox(penalty, x, 1.0, 1.0)
"""
PLUGIN = """
from typing import NamedTuple
from kinlasso.plugin import declare, prox
{}
@declare(separable=True)
class Penalty(NamedTuple):
    inner: object = 0.0

@prox.register(Penalty)
def _prox(penalty, x, step, lam):
    return {}
"""
PRELUDE = """
import json
from numba.core.event import install_recorder
from loops import loop

def show(*calls):
    with install_recorder("numba:compile") as recorder:
        results = [loop(penalty, x) for penalty, x in calls]
    print(json.dumps([results, bool(recorder.buffer)]))
"""
COMPILED, CACHED = True, False


class Project:
    """A folder with a kernel and plugins. A run gives the kernel's results, and whether it compiled."""

    def __init__(self, folder):
        self.folder, self.environment = folder, {"NUMBA_CACHE_DIR": ""}
        (folder / "loops.py").write_text(LOOP)

    def plugin(self, name, result, imports=""):
        (self.folder / f"{name}.py").write_text(PLUGIN.format(imports, result))

    def start(self, code):
        command, environment = [sys.executable, "-B", "-c", PRELUDE + code], os.environ | self.environment
        return subprocess.Popen(command, cwd=self.folder, env=environment, stdout=subprocess.PIPE)

    def run(self, code):
        return finish(self.start(code))

    def use(self, *names):
        return self.run(
            f"import {', '.join(names)}; show({', '.join(f'({n}.Penalty(), 1.0)' for n in names)})"
        )

    def cached(self, suffix):
        return list(self.folder.rglob(f"*.{suffix}"))


def finish(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return tuple(json.loads(output))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.full
def test_an_edited_prox_is_compiled_again_and_an_uninstalled_one_spoils_nothing(project):
    project.plugin("a", "2 * x")
    project.plugin("b", "5 * x")
    assert project.use("a", "b") == ([2, 5], COMPILED)
    project.plugin("a", "3 * x")
    assert project.use("a") == ([3], COMPILED)
    (project.folder / "a.py").unlink()
    assert project.use("b") == ([5], CACHED)


@pytest.mark.full
def test_two_first_runs_at_once_with_one_class_name_in_two_modules(project):
    project.plugin("a", "2 * x")
    project.plugin("b", "5 * x")
    code = "import {0}, a; show(({0}.Penalty(), 1.0), (a.Penalty(), {1}))"
    runs = [project.start(code.format("a", "10")), project.start(code.format("b", "10.0"))]
    assert [finish(run)[0] for run in runs] == [[2, 20], [5, 20]]
    assert project.use("b", "a") == ([5, 2], CACHED)
    # numba numbers the signatures of one index without a lock, so no index may hold two.
    assert len(project.cached("nbi")) == len(project.cached("nbc")) == 3


@pytest.mark.full
def test_types_in_scripts_are_cached_and_can_be_defined_again(project):
    def script(factor, rounding):
        top = f"from math import {rounding} as whole\nfrom kinlasso.plugin import compiled\nFACTOR = {factor}"
        cells = [PLUGIN.format(top, "FACTOR * x"), "old = Penalty()", "helper = compiled(lambda x: whole(x))"]
        cells += [PLUGIN.format("", "helper(x)"), "show((old, 1.0), (Penalty(), 7.5))"]
        return project.run("\n".join(cells))

    assert script(2, "floor") == ([2, 7], COMPILED)
    assert script(2, "floor") == ([2, 7], CACHED)
    assert script(3, "ceil") == ([3, 8], COMPILED)


@pytest.mark.full
def test_a_variable_that_numba_has_frozen_does_not_poison_the_cache(project):
    top = "from kinlasso.plugin import compiled\nFACTOR = 2\nhelper = compiled(lambda x: FACTOR * x)"
    script = PLUGIN.format(top, "helper(x)") + "{}; FACTOR = 3; show((Penalty(), 1.0))"
    assert project.run(script.format("helper(1.0)"))[0] == [2]
    assert project.run(script.format("pass"))[0] == [3]


@pytest.mark.full
def test_no_writable_cache_folder(project):
    # Permissions do not stop root, but nobody can make a folder where a file is.
    blocked = project.folder / "__pycache__"
    blocked.touch()
    project.environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(blocked))
    project.plugin("a", "2 * x")
    assert project.use("a") == ([2], COMPILED)
    assert not project.cached("nbi")


@pytest.mark.full
def test_a_file_edited_after_its_import_does_not_poison_the_cache(project):
    project.plugin("a", "2 * x")
    edit = f"open('a.py', 'w').write({PLUGIN.format('', '3 * x')!r})"
    assert project.run(f"import a; {edit}; show((a.Penalty(), 1.0))")[0] == [2]
    assert project.use("a")[0] == [3]


@pytest.mark.full
def test_edits_reach_through_constants_and_other_penalties(project):
    project.plugin("scaled", "FACTOR * x", "from constants import FACTOR")
    project.plugin("wrapper", "prox(penalty.inner, x, step, lam)")
    project.plugin("caller", "prox(scaled.Penalty(0.0), x, step, lam)", "import scaled")
    code = (
        "import scaled as s, wrapper as w, caller as c; show((w.Penalty(s.Penalty()), 1), (c.Penalty(), 1))"
    )
    for factor in (2, 3):
        (project.folder / "constants.py").write_text(f"FACTOR = {factor}")
        assert project.run(code)[0] == [factor, factor]


@compiled
def halvings(x):
    if x < 0:
        raise ValueError(x)
    print("at", x)
    if x < 1:
        return 0
    return 1 + halvings_of_half(x)


@compiled
def halvings_of_half(x):
    return halvings(x / 2)


@pytest.mark.filterwarnings("ignore:Cannot cache compiled function")
def test_a_shared_function_can_recurse_print_and_raise_for_python_and_for_kernels(capsys):
    for function in halvings, kernel(lambda x: halvings(x)):
        assert function(1.0) == 1
        assert capsys.readouterr().out == "at 1.0\nat 0.5\n"
        with pytest.raises(ValueError, match="-2"):
            function(-2.0)
