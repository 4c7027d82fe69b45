"""DATA on the command line: a table, perhaps transposed, or a sparse matrix with a table of its rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kinlasso._data.arrays import Matrix
from kinlasso._errors import InputError
from kinlasso._input.tables import Table, open_table
from kinlasso._input.tables.sparse import is_sparse, read_sparse
from kinlasso._input.tables.transposed import open_transposed


def open_data(
    data: Path,
    rows: Path | None,
    *,
    sheet: str | None,
    decimal: str | None,
    na: Sequence[str] | None,
    encoding: str | None,
    transpose: bool,
    width: int | None = None,
) -> tuple[Matrix | None, Table | None]:
    """Return the sparse matrix, if DATA is one, and the table, which a bare npz file lacks."""
    how: dict[str, Any] = {"sheet": sheet, "decimal": decimal, "na": na or (), "encoding": encoding}
    if is_sparse(data):
        if transpose:
            raise InputError(
                f"--transpose matches samples by name, and the sparse matrix {data} has no names."
            )
        matrix, own = read_sparse(data, width)
        return matrix, own if rows is None else open_table(rows, **how)
    if transpose:
        return None, open_transposed(data, rows, **how)
    if rows is not None:
        raise InputError(
            f"--rows goes with a sparse matrix, and {data} is a table. If its samples are in columns, add"
            " --transpose."
        )
    return None, open_table(data, **how)


def check_same_rows(matrix: Matrix, table: Table, count: int) -> None:
    if count != matrix.shape[0]:
        raise InputError(f"{table.path} has {count:,} rows, but the sparse matrix has {matrix.shape[0]:,}.")
