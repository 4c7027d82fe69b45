"""The package as users get it: built, installed elsewhere, and run away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.full
def test_an_installed_wheel_fits_the_demo(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", "installed", ROOT]
    subprocess.run(install, cwd=tmp_path, check=True)
    script = "import kinlasso._cli as c, kinlasso_plugins as p; print(c.__file__, p.__file__); c.main()"
    table = ROOT / "studies" / "bikeshare" / "bikeshare.csv"
    command = [sys.executable, "-c", script, "fit", table, "--y=log_rentals", "--task=hour", "-o", "m.kin"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert printed.count(str(tmp_path / "installed")) == 2
    assert "24 tasks" in printed
    assert (tmp_path / "m.kin").is_file()
