"""A folder that keeps a comparison's finished fits, and refuses those of another comparison."""

import io
import json
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kinlasso._analysis.bench.description import describe, digest
from kinlasso._analysis.bench.folds import FoldFit, OuterFolds
from kinlasso._errors import InputError
from kinlasso._input.frames import Frame
from kinlasso._input.learning import training_cells
from kinlasso._input.schema import Schema
from kinlasso._interfaces.plain import from_plain, to_plain
from kinlasso._model.atomic import write_atomically

FORMAT = 1
_RECORD = "settings.json"


class Storage:
    """The folder and each method's subfolder have a record of their settings. A fit is NumPy's `.npz`."""

    def __init__(
        self, path: str | os.PathLike[str], folds: OuterFolds, schema: Schema, methods: Mapping[str, Any]
    ) -> None:
        self.folder, seen = Path(path).absolute(), folds.inner
        X = seen.X if hasattr(seen.X, "tocsr") else training_cells(schema, seen.X)
        frame = Frame.of(seen.X)  # An estimator that takes task gets the columns that kinlasso leaves out.
        unused = [frame.values(frame.columns.index(name)) for name in schema.left_out] if frame else []
        data = {
            "y": (seen.y, seen.classes),
            "the tasks": (seen.task, seen.tasks),
            "the order of the rows": (seen.row, seen.time),
            "X": (X, schema.columns, schema.levels, *unused),
            "the weights": (seen.weight, seen.weight_kind),
            "the offset": (seen.offset,),
            "the groups": (seen.groups,),
            **{f"fold {k} (cv or random_state)": pair for k, pair in enumerate(folds.splits)},
        }
        digests = {name: digest(*parts) for name, parts in data.items()}
        record = {"the format": str(FORMAT), "the family": seen.family.name} | digests
        self._agree(self.folder, record, may_grow=True)
        for name, method in methods.items():
            record = {
                path: text for key, value in method.settings.items() for path, text in describe(key, value)
            }
            self._agree(self.stem(name, 0).parent, record)

    def stem(self, name: str, fold: int) -> Path:
        """Return the start of the names of one fit's files. A title may hold any character."""
        return (
            self.folder / f"{re.sub(r'[^A-Za-z0-9]+', '-', name)[:40]}-{digest(name)[1:7]}" / f"fold-{fold}"
        )

    def write(self, name: str, fold: int, fit: FoldFit) -> None:
        fields = to_plain(fit)
        arrays = {key: fields.pop(key) for key in list(fields) if isinstance(fields[key], np.ndarray)}
        np.savez(content := io.BytesIO(), *fields.pop("baselines"), **arrays, rest=json.dumps(fields))
        write_atomically(self.stem(name, fold).with_suffix(".npz"), content.getvalue())

    def read(self, name: str, fold: int) -> FoldFit | None:
        if not (path := self.stem(name, fold).with_suffix(".npz")).exists():
            return None
        with _reading(path), path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
            baselines = [arrays.pop(key) for key in list(arrays) if key.startswith("arr_")]
            return from_plain(
                FoldFit, json.loads(arrays.pop("rest").item()) | arrays | {"baselines": baselines}
            )

    def _agree(self, folder: Path, own: dict[str, str], may_grow: bool = False) -> None:
        """Record what a folder's fits depend on. Refuse a change, unless no fit has been stored yet.

        If the record `may_grow`, an entry that only one run has, such as a further fold, is no change.
        """
        path, stored = folder / _RECORD, {}
        if folder.exists() and not path.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
            raise InputError(f"{folder} holds no comparison. For storage, name a new or empty folder.")
        if any(folder.rglob("fold-*.npz")):
            with _reading(path):
                stored = dict(json.loads(path.read_bytes()))
        for name in (stored | own) if stored else ():
            old, new = stored.get(name, "absent"), own.get(name, "absent")
            if old != new and not (may_grow and "absent" in (old, new)):
                values = "" if "#" in old + new else f" ({old} then, {new} now)"
                raise InputError(
                    f"The fits in {folder} are of other data or settings. They differ in {name}{values}."
                    " Use the same, name another storage, or delete that folder."
                )
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(stored | own, indent=1).encode())


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile) as error:
        way_out = "its folder" if path.name == _RECORD else "it"
        raise InputError(f"{path} is damaged. Delete {way_out}, and run again.") from error
