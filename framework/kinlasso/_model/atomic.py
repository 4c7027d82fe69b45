"""Writing a file so that it is either the old one or the whole new one."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_DRAFT = ".kinlasso-{}.tmp"


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Write beside `path`, flush to disk, then rename. A link is followed, and permissions are kept."""
    target = Path(os.path.realpath(path))
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(content)  # a rename would replace the device or the pipe itself
            return
        _remove_abandoned_drafts(target.parent)
        with _draft(target.parent) as draft:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    """Yield a new empty file, under a lock that the operating system releases if this process dies."""
    while True:
        draft = folder / _DRAFT.format(secrets.token_hex(8))
        with draft.open("xb") as holder:
            try:
                if sys.platform == "win32":
                    holder.close()  # An open file cannot be renamed there.
                else:
                    with suppress(OSError):  # On a file system without locks, nobody removes drafts either.
                        fcntl.flock(holder, fcntl.LOCK_EX)
                if draft.exists():  # Until it was locked, another save could take it as abandoned.
                    yield draft
                    return
            finally:
                draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove what killed saves have left, which is every draft that nobody holds a lock on."""
    if sys.platform != "win32":
        for draft in filter(Path.is_file, folder.glob(_DRAFT.format("[0-9a-f]" * 16))):
            with suppress(OSError), draft.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                draft.unlink()
