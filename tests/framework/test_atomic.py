"""Saves that are killed, and saves that overlap."""

import fcntl
import os
import signal
import subprocess
import sys

import pytest

from kinlasso._model import atomic
from kinlasso._model.atomic import write_atomically


def test_the_next_save_removes_what_a_killed_one_left_and_nothing_else(tmp_path):
    script = (
        "import os, runpy, sys; os.fsync = lambda _: os.kill(os.getpid(), 9);"
        "runpy.run_path(sys.argv[1])['write_atomically'](sys.argv[2], b'half')"
    )
    killed = subprocess.run([sys.executable, "-c", script, atomic.__file__, tmp_path / "old.kin"])
    assert (killed.returncode, len(os.listdir(tmp_path))) == (-signal.SIGKILL, 1)
    (tmp_path / ".kinlasso-notes.tmp").write_text("mine")
    write_atomically(tmp_path / "new.kin", b"whole")
    assert sorted(os.listdir(tmp_path)) == [".kinlasso-notes.tmp", "new.kin"]


@pytest.mark.parametrize(("module", "step"), [(fcntl, "flock"), (os, "fsync"), (os, "replace")])
def test_a_save_survives_another_at_any_step(tmp_path, monkeypatch, module, step):
    def interrupted(*arguments):
        monkeypatch.undo()
        write_atomically(tmp_path / "model.kin", b"second")
        getattr(module, step)(*arguments)

    monkeypatch.setattr(module, step, interrupted)
    write_atomically(tmp_path / "model.kin", b"first")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.kin": b"first"}


def test_without_locks_a_save_works_and_removes_nothing(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError("No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    (running := tmp_path / f".kinlasso-{'0' * 16}.tmp").touch()
    write_atomically(tmp_path / "model.kin", b"whole")
    assert sorted(tmp_path.iterdir()) == [running, tmp_path / "model.kin"]
