"""Reads sparse matrices from SciPy's npz files and from svmlight files."""

import itertools
import zipfile
import zlib
from pathlib import Path

import scipy.sparse
from sklearn.datasets import load_svmlight_file

from kinlasso._data.arrays import Matrix
from kinlasso._errors import InputError, warn_about_data
from kinlasso._input.cells import as_text
from kinlasso._input.limits import check_limit
from kinlasso._input.tables.header import Row
from kinlasso._input.tables.table import Table
from kinlasso._input.tables.text import TextTable

SVMLIGHT = (".svm", ".svmlight", ".libsvm")
READ_ERRORS = ValueError, LookupError, OverflowError, EOFError, OSError, zipfile.BadZipFile, zlib.error


def is_sparse(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in (".npz", *SVMLIGHT)


def read_sparse(path: Path, width: int | None = None) -> tuple[Matrix, Table | None]:
    """Return the matrix and, for svmlight, a table with the column `label` and perhaps `qid`.

    An svmlight file does not state its width, so it is padded with zeros to a model's `width`.
    """
    path.open("rb").close()
    try:
        return (_read_npz(path), None) if path.suffix.lower() == ".npz" else _read_svmlight(path, width)
    except InputError:
        raise
    except READ_ERRORS as error:
        raise InputError(f"{path} cannot be read as a sparse matrix: {error}") from error


def _read_npz(path: Path) -> Matrix:
    with zipfile.ZipFile(path) as archive:
        check_limit("sparse bytes", sum(member.file_size for member in archive.infolist()), str(path))
    matrix = scipy.sparse.load_npz(path)
    check_limit("columns", matrix.shape[1], str(path))
    check_limit("cells", matrix.shape[0], str(path))
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # SciPy's compiled code trusts the indices
    return scipy.sparse.csr_array(matrix)


def _read_svmlight(path: Path, width: int | None) -> tuple[Matrix, Table]:
    # Index j is always column j. Guessing the base anew for each file would shift the columns at predict.
    matrix, labels, queries = load_svmlight_file(str(path), zero_based=True, query_id=True)
    check_limit("columns", matrix.shape[1], str(path))
    if 0 < len(queries) < len(labels):
        raise InputError(f"{path} has a qid on only {len(queries):,} of its {len(labels):,} rows.")
    matrix = scipy.sparse.csr_array(matrix)
    if width is not None:
        if matrix.shape[1] > width:
            warn_about_data(f"Ignored the indices above {width - 1} in {path}, never seen at fit.")
        matrix.resize((matrix.shape[0], width))
    columns = {"label": labels} | ({"qid": queries} if len(queries) else {})
    rows = (
        Row(line, list(map(as_text, cells)))
        for line, cells in enumerate(zip(*columns.values(), strict=True), 1)
    )
    return matrix, TextTable(path, itertools.chain([Row(0, list(columns))], rows), ".", ".")
