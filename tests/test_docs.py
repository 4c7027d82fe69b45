"""The manual's examples: a page's `python` and `sh` blocks are one script. Those marked `py` need more."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def script_of(page):
    blocks = re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"))
    shell = "import subprocess; subprocess.run(['sh', '-ec', {!r}], check=True)"
    return "\n".join(code if kind == "python" else shell.format(code) for kind, code in blocks)


PAGES = {
    page.relative_to(ROOT).as_posix(): script
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (script := script_of(page))
}


@pytest.mark.full
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / "studies").symlink_to(ROOT / "studies")
    (tmp_path / "page.py").write_text(PAGES[page], encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Warning: The solver" not in done.stderr


def test_the_tutorials_plugins_are_short_and_public():
    for page, most in (
        ("tutorial-penalty.md", 40),
        ("tutorial-mechanism.md", 40),
        ("tutorial-strategy.md", 30),
    ):
        plugin = re.search(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"))[
            1
        ]
        assert len(plugin.splitlines()) < most
        assert not re.search(r"\._[a-z]", plugin)


def test_the_readme_shows_what_the_demo_prints(monkeypatch):
    from typer.testing import CliRunner

    from kinlasso._cli import app

    monkeypatch.chdir(ROOT)
    command, shown = re.search(
        r"(?ms)^\$ kinlasso (.*?)\n(.*?)^```", Path("README.md").read_text("utf-8")
    ).groups()
    assert CliRunner().invoke(app, command.split()).stdout.split() == shown.split()
