"""A Dask cluster that is started from a shell, and used by fresh processes that hold no client of ours."""

import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kinlasso import load

pytestmark = pytest.mark.full

LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
FIT = "-m kinlasso fit parts --y y --task site --strategy offset"
MORTAL = """
import os, pathlib, distributed

class Mortal(distributed.WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if finish == "memory" and pathlib.Path("die").exists():
            os._exit(1)

def dask_setup(worker):
    worker.plugins["mortal"] = Mortal()
"""
ON_A_FRAME = """
import sys, warnings, dask.dataframe, distributed, kinlasso.plugin
from kinlasso import TransferRegressor
from kinlasso._errors import warn_about_data
from kinlasso._summaries.dask_frame import DaskFrame

with distributed.Client(sys.argv[1]):
    frame = dask.dataframe.read_parquet(sys.argv[2])
    model = TransferRegressor("offset").fit(frame, "y", task="site")
    model.save("frame.kin")
    print(len(model.predict(frame, "site")))
    try:
        TransferRegressor(family="poisson").fit(frame, "y", task="site")
    except kinlasso.plugin.InputError as error:
        print(error)
    table = DaskFrame(frame, y="y")
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        for _ in range(2):
            table.reduce("", lambda batch: warn_about_data("From a worker."), max)
    print(*(one.message for one in caught))
"""


def python(*arguments, code=0):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == code, done.stderr
    return done


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two workers in a folder of their own. A file `die` there ends the second worker."""
    home = tmp_path_factory.mktemp("cluster")
    (home / "mortal.py").write_text(MORTAL)
    with ExitStack() as stack:

        def start(name, command, ready):
            log = stack.enter_context((home / f"{name}.log").open("w"))
            arguments = [sys.executable, "-m", "dask", *command.split(), *LOOPBACK.split()]
            process = stack.enter_context(subprocess.Popen(arguments, cwd=home, stdout=log, stderr=log))
            stack.callback(process.kill)
            for _ in range(1200):
                if ready in Path(log.name).read_text() or process.poll() is not None:
                    break
                time.sleep(0.1)
            assert ready in Path(log.name).read_text()
            return process

        start("scheduler", "scheduler --port 0 --scheduler-file address.json", "Scheduler at")
        worker = "worker --scheduler-file address.json --no-nanny --nthreads 1 --local-directory ."
        start("steady", worker, "Registered to")
        mortal = start("mortal", f"{worker} --preload mortal.py", "Registered to")
        address = json.loads((home / "address.json").read_text())["address"]
        yield SimpleNamespace(
            address=address,
            home=home,
            mortal=mortal,
            add_worker=lambda name: start(name, f"{worker} --preload {name}.py", "Registered to"),
        )


@pytest.fixture
def parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(1200, 4)).round(4), schema=["a", "b", "c", "y"])
    table = table.select(
        pl.Series("site", rng.choice(["north", "south"], 1200)), *"abc", y=pl.col("y") + pl.col("a")
    )
    Path("parts").mkdir()
    for k, part in enumerate(parts := list(table.iter_slices(60))):
        part.write_csv(f"parts/{k:02}.csv")
    return parts


def test_a_frame_on_a_cluster(cluster, parts):
    Path("stored").mkdir()
    for k, part in enumerate(parts):
        part.write_parquet(f"stored/{k:02}.parquet")
    rows, error, messages = python(
        "-c", ON_A_FRAME, cluster.address, Path("stored").absolute()
    ).stdout.splitlines()
    assert (rows, messages) == ("1200", "From a worker.")
    assert "Counts cannot be negative" in error
    python(*f"{FIT} -o folder.kin".split())
    assert_allclose(load("frame.kin").coef_, load("folder.kin").coef_, atol=1e-6)


def test_a_workers_error_is_one_line(cluster, parts):
    for k in 7, 15:
        parts[k].drop("y").write_csv(f"parts/{k:02}.csv")
    pl.concat(parts * 9).write_csv("parts/00.csv")  # The command reads no further than this by itself.
    said = python(
        *f"{FIT} --family gaussian --scheduler {cluster.address} -o model.kin".split(), code=2
    ).stderr
    assert sum(not line.startswith("Reading: ") for line in said.splitlines()) == 1  # A slow run logs too.
    assert "07.csv has no column 'y'" in said


def test_a_worker_without_kinlasso_is_named_and_left_alive(cluster, parts):
    (cluster.home / "bare.py").write_text("import sys; sys.modules['kinlasso'] = None")
    with ExitStack() as stack:
        stack.callback((bare := cluster.add_worker("bare")).wait)
        stack.callback(bare.terminate)
        said = python(*f"{FIT} --scheduler {cluster.address} -o model.kin".split(), code=2).stderr
        assert bare.poll() is None
    assert re.fullmatch(r"Error: The worker at \S+ needs kinlasso \S+, but has none\.\n", said)


def test_the_command_gives_the_same_model_and_messages_though_a_worker_dies(cluster, parts):
    with Path("parts/13.csv").open("a") as file:
        file.write("Total,1,2,3,4\n")
    python(*f"{FIT} -o here.kin".split())
    (cluster.home / "die").touch()
    said = python(*f"{FIT} --scheduler {cluster.address} -o there.kin".split()).stderr
    assert cluster.mortal.poll() == 1
    assert said.count("13.csv, which holds totals") == 1
    assert_array_equal(load("there.kin").coef_, load("here.kin").coef_)
