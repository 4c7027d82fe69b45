"""DATA on the command line: a table, or a sparse matrix with a table of its rows."""

from pathlib import Path

from kinlasso._data.arrays import Matrix
from kinlasso._errors import InputError
from kinlasso._input.tables import Table, open_table
from kinlasso._input.tables.sparse import is_sparse, read_sparse


def open_data(
    data: Path, rows: Path | None, sheet: str | None, decimal: str | None, width: int | None = None
) -> tuple[Matrix | None, Table | None]:
    """Return the sparse matrix, if DATA is one, and the table, which a bare npz file lacks."""
    if not is_sparse(data):
        if rows is not None:
            raise InputError(f"--rows goes with a sparse matrix, and {data} is a table.")
        return None, open_table(data, sheet=sheet, decimal=decimal)
    matrix, own = read_sparse(data, width)
    return matrix, own if rows is None else open_table(rows, sheet=sheet, decimal=decimal)


def check_same_rows(matrix: Matrix, table: Table, count: int) -> None:
    if count != matrix.shape[0]:
        raise InputError(f"{table.path} has {count:,} rows, but the sparse matrix has {matrix.shape[0]:,}.")
