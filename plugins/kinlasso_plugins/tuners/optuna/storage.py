"""Opens a study in memory, a journal file or a database, with a lock that a killed process releases."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
from filelock import FileLock
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from kinlasso.plugin import InputError

JOURNAL_START = b'{"op_code":'
ADVISORY_LOCK_KEY = int.from_bytes(b"kinlasso")
_VERBOSITY = threading.Lock()
"""Optuna has one level of logging for the process, so only one thread at a time may change and restore it."""


@dataclass(frozen=True, eq=False)
class SharedStudy:
    """A study that other processes may also write to."""

    study: optuna.Study
    label: str
    """Messages call the study by this label, which never holds a password."""
    locked: Callable[[], AbstractContextManager[Any]] = nullcontext
    """This context manager excludes other processes. Every use of `study` belongs inside it."""


@contextmanager
def open_study(study: optuna.Study | str, storage: str | os.PathLike[str] | None) -> Iterator[SharedStudy]:
    """Open the study, or create it."""
    if not isinstance(study, str):
        yield SharedStudy(study, f"The study {study.study_name!r}")
    elif storage is None:
        yield SharedStudy(quiet_study(study_name=study), "The study")
    elif isinstance(storage, str) and re.match(r"[\w+]{2,}:/", storage):
        with _open_database(study, _parse_url(storage)) as shared:
            yield shared
    else:
        yield _open_journal(study, Path(storage))


def quiet_study(**arguments: Any) -> optuna.Study:
    """Create or load a study, without the line that Optuna logs."""
    arguments.setdefault("directions", ["minimize"])
    with _VERBOSITY:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
        try:
            return optuna.create_study(load_if_exists=True, **arguments)
        finally:
            optuna.logging.set_verbosity(verbosity)


def _open_journal(name: str, path: Path) -> SharedStudy:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot keep a study in {path}: it must be a file in a folder that exists.")
    with path.open("a+b") as file:
        file.seek(0)
        if not JOURNAL_START.startswith(file.read(len(JOURNAL_START))):
            raise InputError(
                f"{path} is not an Optuna journal. For an SQLite database, give sqlite:///{path}."
            )
    lock: Any = _file_lock(path)

    @contextmanager
    def locked() -> Iterator[None]:
        with lock:
            _drop_partial_line(path)
            yield

    with locked():
        try:
            storage: BaseStorage = JournalStorage(JournalFileBackend(str(path), lock))
        except (ValueError, KeyError) as error:
            raise InputError(f"The journal {path} is damaged: {error}") from error
        return SharedStudy(quiet_study(storage=storage, study_name=name), f"The study in {path}", locked)


def _file_lock(path: Path) -> FileLock:
    """Return an `flock` lock. Optuna's own `.lock` file outlives a killed process and stalls the next."""
    return FileLock(f"{path.resolve()}.flock")


def _drop_partial_line(path: Path) -> None:
    """Remove what a killed process left of its last line, which would otherwise spoil the next."""
    with path.open("r+b") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        if file.read() not in (b"", b"\n"):
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)


def _parse_url(text: str) -> sqlalchemy.URL:
    """Parse a URL. Errors quote none of it, because any part of a malformed URL may be the password."""
    mistake = InputError(
        "The storage is not a URL like postgresql://user:password@host/database. Write an @ in it as %40."
    )
    try:
        url = sqlalchemy.make_url(text)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise mistake from None
    if "@" in (url.host or "") or (url.host and "@" in (url.database or "")):
        raise mistake
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


@contextmanager
def _open_database(name: str, url: sqlalchemy.URL) -> Iterator[SharedStudy]:
    shown = url.set(query={}).render_as_string(hide_password=True)
    try:
        engine = sqlalchemy.create_engine(url, pool_pre_ping=True)
    except (ImportError, sqlalchemy.exc.ArgumentError) as error:
        raise InputError(
            f"No driver for {shown}: {error}. For PostgreSQL, install kinlasso[postgres]."
        ) from None

    @contextmanager
    def locked() -> Iterator[None]:
        if engine.name == "postgresql":
            with engine.begin() as connection:
                connection.execute(
                    sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(ADVISORY_LOCK_KEY))
                )
                yield
        elif engine.name == "sqlite" and url.database:
            with _file_lock(Path(url.database)):
                yield
        else:
            yield

    engines = [engine]
    try:
        with locked():  # Two first runs would otherwise both create the tables.
            storage = RDBStorage(url.render_as_string(hide_password=False), {"pool_pre_ping": True})
            engines.append(storage.engine)
            study = quiet_study(storage=storage, study_name=name)
        yield SharedStudy(study, f"The study {name!r} in {shown}", locked)
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"Cannot use the database {shown}: {cause}") from None
    finally:
        for one in engines:
            one.dispose()
