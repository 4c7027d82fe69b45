"""Writing a file so that it is either the old one or the whole new one."""

import os
import shutil
import tempfile
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Write beside `path`, flush to disk, then rename. A link is followed, and permissions are kept."""
    target = Path(os.path.realpath(path))
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(content)  # a rename would replace the device or the pipe itself
            return
        # A temporary file is for its owner alone. A file in a temporary folder gets the usual permissions.
        with tempfile.TemporaryDirectory(".tmp", ".kinlasso-", target.parent) as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
