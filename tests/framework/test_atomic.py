"""Saves that overlap, and the permissions of what they write."""

import os

import pytest

from kinlasso._model.atomic import write_atomically


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_save_survives_another_at_any_step(tmp_path, monkeypatch, step):
    def interrupted(*arguments):
        monkeypatch.undo()
        write_atomically(tmp_path / "model.kin", b"second")
        getattr(os, step)(*arguments)

    monkeypatch.setattr(os, step, interrupted)
    write_atomically(tmp_path / "model.kin", b"first")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.kin": b"first"}


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)])
def test_a_new_file_gets_the_permissions_of_the_umask(tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        write_atomically(tmp_path / "model.kin", b"whole")
    finally:
        os.umask(before)
    assert (tmp_path / "model.kin").stat().st_mode & 0o777 == mode
