import dataclasses
import errno
import functools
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
from pathlib import Path

import numpy as np
import pytest

from kinlasso import load
from kinlasso._input.schema import Schema
from kinlasso._interfaces.plain import to_plain
from kinlasso._model.file import FORMAT, read, write
from kinlasso._model.model import Model
from kinlasso.plugin import (
    Baselines,
    Factors,
    InputError,
    Member,
    Members,
    Panels,
    Parts,
    Scales,
    StoredFamily,
    Transfers,
)

SETTINGS = {
    "params": {"delta": np.inf, "kappa": {7: 0.5, "7": 1.0}},
    "odd": {"$pairs": [1]},
    "terms": {("a", 1): "pair"},
}
FIXTURES = Path(__file__).parents[1] / "fixtures"


def make_model(tasks=("007", "NA"), **changes):
    draw = np.random.default_rng(0).random
    parts = [
        Baselines((draw((2, 3)), draw((2, 1)), draw((2, 4)))),
        Transfers(("g",), tasks, draw((1, 2, 2)), draw((1, 2, 2))),
        Members((Member("one", 1.0, 0.5), Member("other", 0.0, np.nan, "It cannot take this loss."))),
        Panels(np.array([0, 1, 3]), draw(3), np.full(3, np.nan), 1),
        Scales({tasks[1]: Factors(100.0, 1.0)}),
    ]
    model = Model(
        schema=Schema(("age", "id", "sex"), True, {"id": (), "sex": ("f", "m")}, draw(3)),
        link=StoredFamily("cox", "survival", "hazard"),
        layout="long",
        tasks=tasks,
        lenders=(),
        sources=tasks[:1],
        classes=None,
        event=None,
        needs_offset=False,
        coef=draw((3, 1, 2)).T,
        intercept=draw((2, 1)),
        pooled_coef=draw((1, 3)),
        pooled_intercept=draw(1),
        rows=np.array([4, 9]),
        task_scale=draw(2),
        feature_scale=draw(3),
        strategy="gamtl",
        penalty="group",
        params={"delta": np.inf, "lambda2": dict.fromkeys(tasks, 0.25)},
        results={"strategy": ["a", "b"], "loss": [np.nan, np.inf]},
        parts=Parts(parts),
    )
    return dataclasses.replace(model, **changes)


def assert_same(model, other):
    np.testing.assert_equal(*(to_plain(one) | {"parts": to_plain([*one.parts])} for one in (model, other)))


def unpack(content):
    size = struct.unpack_from("<Q", content, 12)[0]
    body = zlib.decompress(content[28:-32])
    return json.loads(body[:size]), body[size:]


def seal(header_size, numbers_size, packed, version=FORMAT):
    content = struct.pack("<8sIQQ", b"KINLASSO", version, header_size, numbers_size) + packed
    return content + hashlib.sha256(content).digest()


def reseal(path, header, numbers, version=FORMAT):
    text = json.dumps(header).encode()
    path.write_bytes(seal(len(text), len(numbers), zlib.compress(text + numbers), version))


@pytest.fixture
def path(tmp_path):
    write(make_model(), SETTINGS, tmp_path / "model.kin")
    return tmp_path / "model.kin"


@pytest.mark.parametrize("labels", [("007", "NA"), (1, 2**70), (0.5, 2.0), (False, True), ("é\n", "\ud800")])
def test_a_model_comes_back_as_it_was(path, labels):
    logistic = StoredFamily("logistic", "binary", "logit")
    for model in make_model(labels), make_model(labels, link=logistic, classes=labels, parts=Parts()):
        write(model, SETTINGS, path)
        loaded, settings = read(path)
        assert_same(loaded, model)
        assert settings == SETTINGS
        for name in "tasks", "classes", "params":
            assert repr(getattr(loaded, name)) == repr(getattr(model, name))
        assert repr([*loaded.parts]) == repr([*model.parts])


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("parts.members.members", [{"name": "a", "share": 1}], "members.0.loss"),
        ("parts.members.members", [{"name": "a", "share": np.nan, "loss": 1}], "its part 'members'"),
        ("parts.panels.chosen", 3, "its part 'panels'"),
        ("parts.panels.chosen", -1, "its part 'panels'"),
        ("parts.scales.by_task", {"nobody": {"effects": 2, "noise": 2}}, "its part 'scales'"),
        ("parts.scales.by_task.NA.effects", 0, "its part 'scales'"),
        ("parts.scales.by_task.NA.effects", "big", "by_task.NA.effects"),
        ("parts.transfers.groups", [], "its part 'transfers'"),
        ("tasks", ["a", "a"], "its field 'tasks'"),
        ("coef.$array", ["float", 3, 1, 2], "its field 'coef'"),
        ("coef.$array", ["float", 10**12], "not a valid"),
        ("classes", ["a", "b"], "its field 'classes'"),
        ("link.link", "identity", "its field 'link'"),
        ("novelty", 1, "does not know, 'novelty'. Upgrade"),
        ("parts.panels.novelty", 1, "does not know, 'novelty'. Upgrade"),
    ],
)
def test_a_damaged_or_unknown_field_is_named(path, place, value, message):
    header, numbers = unpack(path.read_bytes())
    *parents, name = place.split(".")
    functools.reduce(dict.get, parents, header)[name] = value
    reseal(path, header, numbers)
    with pytest.raises(InputError, match=message):
        read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"task,y\n", "not a kinlasso model"),
        (pickle.dumps(print), "not a kinlasso model"),
        (seal(0, 0, b"", version=FORMAT + 1), "this kinlasso reads up to.*Upgrade"),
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


JUNK = [None, True, -1, 2, 10**30, 0.5, "", "classes", [], [[]], [10**12] * 3, ["a", "a"], {}, {"age": ["u"]}]
JUNK += [{"$pairs": 1}, {"$pairs": [[[], 1]]}, {"$array": ["float", 0]}, {"$array": ["float", -1]}]


@pytest.mark.parametrize("old", [None, "format-3/cox.kin"])
def test_a_fuzzed_header_with_a_right_checksum_is_refused_or_gives_a_whole_model(path, old):
    content = (FIXTURES / old if old else path).read_bytes()
    original, numbers = unpack(content)
    junk, rng, loaded = [*JUNK, *original.values()], np.random.default_rng(0), 0
    for _ in range(500):
        keys = rng.choice(list(original), rng.integers(1, 3))
        reseal(path, original | {key: junk[rng.integers(len(junk))] for key in keys}, numbers, content[8])
        try:
            model, _ = read(path)
        except InputError:
            continue
        loaded += 1
        task = np.arange(-1, len(model.tasks))
        assert np.isfinite(model.linear_predictor(np.ones((len(task), len(model.schema.names))), task)).all()
        assert len(model.parts[Baselines].by_task) == len(task)
    assert 0 < loaded < 250


def test_a_pickle_holds_the_file_and_names_no_class_of_the_model():
    fitted = load(FIXTURES / "format-2" / "default.kin")
    fitted.note_ = "kept"
    content = pickle.dumps(fitted)
    assert b"KINLASSO" in content
    assert content.count(b"kinlasso.") == 1
    again = pickle.loads(content)
    assert vars(again).keys() == vars(fitted).keys()
    assert_same(again._model, fitted._model)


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
