import dataclasses
import errno
import hashlib
import json
import os
import pickle
import signal
import struct
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pytest

from kinlasso._errors import InputError
from kinlasso._input.features import Encoder
from kinlasso._interfaces.fit import Member, Panels
from kinlasso._model import Factors, Links, Model
from kinlasso._model.file import read, write

SETTINGS = {"params": {"delta": np.inf, "kappa": {7: 0.5, "7": 1.0}}, "odd": {"$pairs": [1]}, "cv": 5}


def make_model(tasks=("007", "NA"), **changes):
    draw = np.random.default_rng(0).random
    model = Model(
        outcome="survival",
        family="cox",
        strategy="gamtl",
        penalty="group",
        encoder=Encoder(("age", "id", "sex"), True, {"id": (), "sex": ("f", "m")}, draw(3)),
        layout="long",
        tasks=tasks,
        lenders=(),
        sources=tasks[:1],
        classes=None,
        needs_offset=False,
        coef=draw((3, 1, 2)).T,
        intercept=draw((2, 1)),
        pooled_coef=draw((1, 3)),
        pooled_intercept=draw(1),
        rows=np.array([4, 9]),
        task_scale=draw(2),
        feature_scale=draw(3),
        params={"delta": np.inf, "lambda2": dict.fromkeys(tasks, 0.25)},
        results={"strategy": ["a", "b"], "error": [np.nan, np.inf]},
        links=Links(("g",), tasks, draw((1, 2, 2)), draw((1, 2, 2))),
        baselines=(draw((2, 3)), draw((2, 0)), draw((2, 4))),
        members=(Member("one", 1.0, 0.5), Member("other", 0.0, np.nan, "It cannot take this loss.")),
        panels=Panels(np.array([0, 1, 3]), draw(3), np.full(3, np.nan), 1),
        rescaling={tasks[1]: Factors(100.0, 1.0)},
    )
    return dataclasses.replace(model, **changes)


def assert_same(model, other):
    np.testing.assert_equal(dataclasses.asdict(model), dataclasses.asdict(other))


def unpack(content):
    size = struct.unpack_from("<Q", content, 12)[0]
    body = zlib.decompress(content[28:-32])
    return json.loads(body[:size]), body[size:]


def seal(header_size, numbers_size, packed, version=2):
    content = struct.pack("<8sIQQ", b"KINLASSO", version, header_size, numbers_size) + packed
    return content + hashlib.sha256(content).digest()


@pytest.fixture
def path(tmp_path):
    write(make_model(), SETTINGS, tmp_path / "model.kin")
    return tmp_path / "model.kin"


@pytest.mark.parametrize("labels", [("007", "NA"), (1, 2**70), (0.5, 2.0), (False, True), ("é\n", "\ud800")])
def test_a_model_comes_back_as_it_was(path, labels):
    classifier = make_model(labels, outcome="binary", classes=labels, baselines=None, links=None)
    for model in (make_model(labels), classifier):
        write(model, SETTINGS, path)
        loaded, settings = read(path)
        assert_same(loaded, model)
        assert settings == SETTINGS
        for name in "tasks", "classes", "params", "members", "panels", "rescaling":
            assert repr(getattr(loaded, name)) == repr(getattr(model, name))


def test_optional_fields_are_written_only_where_they_say_something(path):
    optional = {"members": (), "panels": None, "rescaling": None}
    assert optional.keys() <= unpack(path.read_bytes())[0].keys()
    old = make_model()
    for name in optional:  # as in a pickle from before the field
        del vars(old)[name]
    for model in make_model(**optional), old:
        write(model, {}, path)
        assert not optional.keys() & unpack(path.read_bytes())[0].keys()
        assert_same(read(path)[0], make_model(**optional))


PANELS = {"features": [1, 2], "loss": [2, 1], "standard_error": [1, 0], "chosen": 0}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"members": [{"name": "a", "share": 1}]}, "members.0.loss"),
        ({"members": [{"name": "a", "share": np.nan, "loss": 1}]}, "its members"),
        ({"panels": PANELS | {"chosen": 2}}, "its panels"),
        ({"panels": PANELS | {"chosen": -1}}, "panels.chosen"),
        ({"panels": PANELS | {"loss": [1]}}, "its panels"),
        ({"panels": PANELS | {"features": [2, 1]}}, "its panels"),
        ({"panels": PANELS | {"features": [1, 4]}}, "its panels"),
        ({"rescaling": {"nobody": {"effects": 2, "noise": 2}}}, "its rescaling"),
        ({"rescaling": {"NA": {"effects": 0, "noise": 2}}}, "its rescaling"),
        ({"rescaling": {"NA": {"effects": "big", "noise": 2}}}, "rescaling.NA.effects"),
        ({"novelty": 1}, "does not know, 'novelty'. Upgrade"),
    ],
)
def test_a_damaged_or_unknown_field_is_named(path, changes, message):
    original, numbers = unpack(path.read_bytes())
    header = json.dumps(original | changes).encode()
    path.write_bytes(seal(len(header), len(numbers), zlib.compress(header + numbers)))
    with pytest.raises(InputError, match=message):
        read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"task,y\n", "not a kinlasso model"),
        (pickle.dumps(print), "not a kinlasso model"),
        (seal(0, 0, b"", version=4), "format 4.*Upgrade"),
        (seal(10, 2**60, b""), "the limit is"),
        (seal(10**5, 0, zlib.compress(b"[" * 10**5)), "not a valid"),
    ],
    ids=["empty", "table", "pickle", "newer", "huge", "deep"],
)
def test_other_files_are_refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(path)


def test_no_more_is_unpacked_than_was_declared(path):
    path.write_bytes(seal(0, 0, zlib.compress(bytes(20_000_000))))
    tracemalloc.start()
    with pytest.raises(InputError):
        read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_every_truncation_and_changed_byte_is_refused(path):
    content, rng = path.read_bytes(), np.random.default_rng(0)
    for at in range(len(content)):
        changed = content[:at] + bytes([content[at] ^ rng.integers(1, 256)]) + content[at + 1 :]
        for damaged in (content[:at], changed):
            path.write_bytes(damaged)
            with pytest.raises(InputError):
                read(path)


def test_a_fuzzed_header_with_a_right_checksum_is_refused_or_gives_a_whole_model(path):
    original, numbers = unpack(path.read_bytes())
    junk = [
        None,
        True,
        -1,
        2,
        10**30,
        0.5,
        "",
        "classes",
        [],
        [[]],
        [10**12] * 3,
        ["a", "a"],
        {},
        {"$pairs": 1},
    ]
    junk += [{"$pairs": [[[], 1]]}, {"age": ["u"]}, *original.values()]
    rng, loaded = np.random.default_rng(0), 0
    for _ in range(1500):
        changes = {
            key: junk[rng.integers(len(junk))] for key in rng.choice(list(original), rng.integers(1, 3))
        }
        header = json.dumps(original | changes).encode()
        path.write_bytes(seal(len(header), len(numbers), zlib.compress(header + numbers)))
        try:
            model, _ = read(path)
        except InputError:
            continue
        loaded += 1
        task = np.arange(-1, len(model.tasks))
        eta = model.linear_predictor(np.ones((len(task), len(model.encoder.names))), task)
        assert np.isfinite(eta).all()
        assert len(model.baselines) == len(task)
    assert 0 < loaded < 750


def test_a_full_disk_leaves_the_previous_file(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.kin"):
        write(make_model((1, 2)), {}, path)
    assert_same(read(path)[0], make_model())
    assert list(path.parent.iterdir()) == [path]


def test_a_kill_while_saving_leaves_the_previous_file(path):
    script = (
        "import os, sys; from kinlasso._model.atomic import write_atomically;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9); write_atomically(sys.argv[1], b'half')"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert_same(read(path)[0], make_model())


def test_saving_through_a_link_keeps_the_link_and_the_permissions(path):
    path.chmod(0o600)
    link = path.with_name("latest.kin")
    link.symlink_to(path)
    write(make_model((1, 2)), {}, link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, read(path)[0].tasks) == (True, 0o600, (1, 2))
