"""Reads the formats that a library turns into a frame in one call, and says how to convert the rest."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import polars as pl
from scipy.io import arff

from kinlasso._errors import InputError
from kinlasso._input.cells import as_text
from kinlasso._input.limits import check_limit
from kinlasso._input.tables.arrow_types import as_plain
from kinlasso._input.tables.delimited import opened
from kinlasso._input.tables.table import Kind, MissingCodes, NoRows, Table, as_kind
from kinlasso._input.values import declared_order

_CONVERSIONS = {
    ".rds": 'a file of R. In R, run write.csv(readRDS(FILE), "data.csv")',
    ".rdata .rda": 'a workspace of R. In R, run write.csv(get(load(FILE)[1]), "data.csv")',
    ".fst .qs .qs2": 'a file of R. Read it there, and run write.csv(data, "data.csv")',
    ".h5ad": "an AnnData file. In Python, run a = anndata.read_h5ad(FILE); "
    'a.to_df().join(a.obs).to_parquet("data.parquet")',
    ".h5 .hdf5 .hdf": 'an HDF5 file. For one of pandas, run pandas.read_hdf(FILE).to_parquet("data.parquet")',
    ".mat": 'a file of MATLAB. Load it there, and run writetable(data, "data.csv")',
    ".pkl .pickle .joblib": "a pickle, which can run code when it is opened. If you trust it, run "
    'joblib.load(FILE).to_parquet("data.parquet")',
    ".npy": 'an array without column names. Run pandas.DataFrame(numpy.load(FILE)).to_csv("data.csv")',
    ".zip .7z .rar .tar .tgz .zst": "an archive. Unpack it, and give the table inside",
    ".db .sqlite .sqlite3 .duckdb .mdb .accdb": "a database. Export one table as CSV",
    ".numbers .jmp .mtw .omv .jasp .pzfx": "a file of another program. Export the table from there as CSV",
    ".xml .html .htm .pdf .doc .docx": "a document. Copy its table into a spreadsheet, and save that",
}
CONVERSIONS = {suffix: advice for suffixes, advice in _CONVERSIONS.items() for suffix in suffixes.split()}
"""What a file of each extension is, and how to make a table of it."""

_NOTES_OF_PANDAS = re.compile(
    rb'"pandas_type": "categorical"|"numpy_type": "(period|interval)|"index_columns": \["(?!__index_level_)'
)
"""Polars ignores these notes in an Arrow file, and would take coded categories and periods for numbers."""


def _read_arff(file: io.BytesIO) -> pl.DataFrame:
    records, attributes = arff.loadarff(io.TextIOWrapper(file, "utf-8-sig"))
    columns = []
    for name in attributes.names():
        kind, levels = attributes[name]
        if kind == "nominal":
            column = pl.Series(name, records[name].astype(str)).replace("?", None).cast(pl.Enum(levels))
        else:
            column = pl.Series(name, records[name].astype("M8[ms]" if kind == "date" else float))
        columns.append(column)
    return pl.DataFrame(columns)


def _read_arrow(file: io.BytesIO) -> pl.DataFrame:
    if _NOTES_OF_PANDAS.search(file.getvalue()):
        raise InputError(
            "has categories, periods or a named index from pandas, which only Parquet brings over whole. "
            'Run pandas.read_feather(FILE).to_parquet("data.parquet")'
        )
    return pl.read_ipc(file)


READERS: dict[str, tuple[str, Callable[[io.BytesIO], pl.DataFrame]]] = {
    ".arff": ("ARFF with dense rows of numbers, dates and ASCII categories", _read_arff),
    ".json": ("a JSON list of records", partial(pl.read_json, infer_schema_length=None)),
    **dict.fromkeys((".jsonl", ".ndjson"), ("JSON Lines", partial(pl.read_ndjson, infer_schema_length=None))),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), ("an Arrow file", _read_arrow)),
}


class FrameTable(Table):
    """A file that is read whole, with its own types."""

    def __init__(self, path: Path, suffix: str, na: Sequence[str], unnamed: str) -> None:
        what, read = READERS[suffix]
        with opened(path) as file:
            try:
                frame = read(io.BytesIO(file.read()))
            except InputError as error:
                raise InputError(f"{path} {error}.".replace("(FILE)", f"({path.as_posix()!r})")) from None
            except (Exception, pl.exceptions.PanicException) as error:  # SciPy's parser lets any error out.
                reason = str(error).partition("\n")[0].rstrip(".") or "it ends too soon"
                raise InputError(f"{path} cannot be read as {what}: {reason}. Save it as CSV.") from error
        if frame.is_empty():
            raise NoRows(f"{path} has no rows.")
        if len(frame) == 1 and any(dtype.is_nested() for dtype in frame.dtypes):
            raise InputError(f'{path} is not {what}. From pandas, write it with to_json(orient="records").')
        check_limit("cells", frame.height * frame.width, str(path))
        if unnamed and "__index_level_0__" in frame:
            frame = frame.select(pl.col("__index_level_0__").alias(unnamed), pl.all())
        frame = frame.drop(pl.selectors.starts_with("__index_level_"))
        super().__init__(path, list(map(as_text, frame.columns)))
        self._columns, self._missing = dict(zip(self.columns, frame, strict=True)), MissingCodes(na)

    def read(self, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        return pl.DataFrame({name: self._column(self._columns[name], kind) for name, kind in kinds.items()})

    def declared_order(self, name: str) -> list[str]:
        return declared_order(self._columns[name])

    def _column(self, column: pl.Series, kind: Kind) -> pl.Series:
        return as_kind(self._missing.emptied(as_plain(column, "", kind)), kind)

    def place(self, row: int) -> str:
        return f"{self.path}, row {row} (counting from 0)"
