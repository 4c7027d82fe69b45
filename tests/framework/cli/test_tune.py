"""Stored studies: resumed, refused, killed and shared."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import optuna
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from optuna.storages.journal import JournalFileBackend
from sqlalchemy import NullPool
from typer.testing import CliRunner

from kinlasso import TransferRegressor, load
from kinlasso._cli import app
from kinlasso_plugins.tuners import Optuna

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1"
TUNE = "tune study.csv --y y --task site --strategy separate,offset,joint -o model.kin"
PASSWORD = "open-sesame"
ON_CUE = """
import signal, sys
from kinlasso._cli import app
signal.signal(signal.SIGINT, signal.default_int_handler)
while not (code := app([*sys.argv[1:], *input().split()], standalone_mode=False)):
    print("DONE", flush=True)
sys.exit(code)
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIXTURES / "study.csv", tmp_path)


def tune(options, code=0):
    result = CliRunner().invoke(app, f"{TUNE} {options}".split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def stored(storage):
    if "://" not in storage:
        storage = optuna.storages.JournalStorage(JournalFileBackend(storage))
    else:  # A pool would stay open, and warn in whichever test is running when it is collected.
        storage = optuna.storages.RDBStorage(storage, {"poolclass": NullPool})
    return optuna.load_study(study_name="kinlasso", storage=storage)


def assert_exactly(count, storage, earlier=()):
    trials = stored(storage).trials
    assert {trial.state.name for trial in trials} <= {"COMPLETE", "PRUNED"}
    assert len(trials) == len({frozenset(trial.params.items()) for trial in trials}) == count
    assert trials[: len(earlier)] == list(earlier)


@contextmanager
def two_processes():
    """Each runs `tune` whenever it gets a line of options, so that two runs can start at the same moment."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with ExitStack() as stack:
        processes = []
        for _ in range(2):
            process = subprocess.Popen([sys.executable, "-c", ON_CUE, *TUNE.split()], text=True, **pipes)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def cue(processes, options, wait=True):
    for process in processes:
        print(options, file=process.stdin, flush=True)
    for process in processes * wait:
        assert "DONE\n" in process.stdout, process.stderr.read()


def wait_for(count, storage, process):
    while process.poll() is None:
        try:
            if len(stored(storage).trials) >= count:
                return
        except KeyError:  # The study does not exist yet.
            pass
        time.sleep(0.05)
    pytest.fail(process.stderr.read())


@pytest.mark.parametrize("storage", ["study.journal", "sqlite:///study.db"])
def test_trials_is_the_total_and_running_again_resumes(storage):
    tune(f"--trials 5 --storage {storage}")
    earlier = stored(storage).trials
    first = tune(f"--trials 9 --storage {storage} --jobs 2")
    assert "Trials    9," in first.stdout
    assert_exactly(9, storage, earlier)
    coef = load("model.kin").coef_
    assert tune(f"--trials 4 --storage {storage}").stdout == first.stdout
    assert_allclose(load("model.kin").coef_, coef, atol=1e-6)


def test_format_1_resumes():
    shutil.copy(FIXTURES / "study.journal", ".")
    earlier = stored("study.journal")
    tune("--trials 8 --storage study.journal")
    assert load("model.kin").params_["kappa"] == earlier.best_params["kappa"]
    results = load("model.kin").cv_results_
    assert results["loss"][results["stage"] == "task"].min() == pytest.approx(earlier.best_value, rel=1e-3)
    trials = earlier.trials
    tune("--trials 12 --storage study.journal")
    assert_exactly(12, "study.journal", trials)


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ("--cv 4", "the number of folds (5 in the study, 4 now)"),
        ("--seed 1", "the folds (cv, groups or the seed)."),
        ("--drop x0", "the number of features (6 in the study, 5 now)"),
        (
            "--strategy support",
            "the strategies (joint,offset,separate in the study, joint,offset,separate,su",
        ),
        ("--set kappa=1", "the fixed hyperparameters (none in the study, kappa=1.0 now)"),
        ("--criterion alo", "the criterion (cv in the study, alo now)"),
        ("--penalty-weights x1=2", "the penalty weights."),
        ("--force x1", "the penalty weights."),
        ("--relax", "relax (False in the study, True now)"),
    ],
)
def test_other_settings_are_refused(options, difference):
    shutil.copy(FIXTURES / "study.journal", ".")
    assert f"It differs in {difference}" in tune(f"--storage study.journal {options}", 2).stderr
    assert_exactly(8, "study.journal")


@pytest.mark.parametrize(("column", "difference"), [("y", "y."), ("x3", "the features' values.")])
def test_one_changed_cell_is_refused_but_rounding_is_not(column, difference):
    shutil.copy(FIXTURES / "study.journal", ".")
    table = pd.read_csv("study.csv")
    table[column] *= 1 + 1e-14
    table.to_csv("study.csv", index=False)
    tune("--trials 8 --storage study.journal")
    table.loc[17, column] += 1e-4
    table.to_csv("study.csv", index=False)
    assert f"It differs in {difference}" in tune("--storage study.journal", 2).stderr


def test_a_newer_format_is_refused():
    shutil.copy(FIXTURES / "study.journal", ".")
    stored("study.journal").set_user_attr("kinlasso", {"format": 2})
    assert "study format 2" in tune("--storage study.journal", 2).stderr


def test_a_torn_line_and_a_stale_lock_are_no_obstacle():
    Path("study.journal").write_bytes((FIXTURES / "study.journal").read_bytes()[:-40])
    earlier = stored("study.journal").trials
    assert len(earlier) == 7
    os.symlink("study.journal", "study.journal.lock")
    tune("--trials 10 --storage study.journal")
    assert_exactly(10, "study.journal", earlier)


def test_no_other_file_is_harmed():
    Path("notes.txt").write_text("no line end")
    Path("damaged.journal").write_text('{"op_code":\n{}\n')
    assert "not an Optuna journal" in tune("--storage notes.txt", 2).stderr
    assert Path("notes.txt").read_text() == "no line end"
    assert "damaged" in tune("--storage damaged.journal", 2).stderr
    assert "would be overwritten" in tune("--storage model.kin", 2).stderr
    assert "a folder that exists" in tune("--storage absent/study.journal", 2).stderr


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:{password}@/db?host={folder}",
        "postgresql://me@/db?host={folder}&password={password}",
        "postgresql://me:x@{password}@/db?host={folder}",
        "postgresql://me:{password}/db?host={folder}",
        "postgresql:/me:{password}@/db?host={folder}",
        "nonesuch://me:{password}@/db",
    ],
)
def test_a_password_is_never_shown(url, tmp_path):
    """No server listens in the socket folder."""
    url = url.format(password=PASSWORD, folder=tmp_path)
    message = tune(f"--storage {url}", 2).stderr
    assert "Error:" in message
    assert PASSWORD not in message + repr(TransferRegressor(tuner=Optuna(storage=url)))


@pytest.fixture(scope="module")
def postgres():
    """The URL of a new server, which listens in a private folder only."""
    path = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    if not (initdb := shutil.which("initdb", path=path)):
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        for one in (folder, f"{folder}/password") if user else ():
            shutil.chown(one, user)

        def call(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "me", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-sync")
        call("pg_ctl", "-l", "log", "-o", f"-F -k {folder} -c listen_addresses=''", "-w", "start")
        try:
            yield f"postgresql+psycopg://me:{PASSWORD}@/postgres?host={folder}"
        finally:
            call("pg_ctl", "-m", "immediate", "-w", "stop")


def share_kill_and_resume(storage, count):
    """Two processes fill a new study. They go on until one is killed and one gets Ctrl-C. A third resumes."""
    with two_processes() as processes:
        cue(processes, "--trials 1")  # Loads the libraries.
        cue(processes, f"--trials {count} --storage {storage}")
        assert_exactly(count, storage)
        cue(processes, f"--trials 9999 --storage {storage} --jobs 2", wait=False)
        killed, stopped = processes
        wait_for(count + 5, storage, killed)
        killed.kill()
        wait_for(len(stored(storage).trials) + 5, storage, stopped)
        stopped.send_signal(signal.SIGINT)
        message = stopped.communicate(timeout=120)[1]
        assert stopped.returncode == 130, message
        assert message.endswith("the same command resumes.\n")
    earlier = stored(storage).trials
    tune(f"--trials {len(earlier) + 3} --storage {storage}")
    assert_exactly(len(earlier) + 3, storage, earlier)


@pytest.mark.full
def test_a_journal_is_shared_killed_and_resumed():
    share_kill_and_resume("study.journal", 40)


@pytest.mark.full
def test_postgres_is_shared_killed_and_resumed(postgres):
    share_kill_and_resume(postgres, 15)
    refusal = tune(f"--storage {postgres} --cv 3", 2).stderr
    assert "the number of folds" in refusal
    denial = tune(f"--storage {postgres.replace(PASSWORD, PASSWORD + '-not')}", 2).stderr
    assert "password authentication failed" in denial
    tune(f"--storage {postgres} --cv 3 --study other --trials 2")
    assert PASSWORD not in refusal + denial
    assert PASSWORD.encode() not in Path("model.kin").read_bytes()
