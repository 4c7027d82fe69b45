"""What every study needs: where its data are, a loop that resumes, and a place for its results."""

import json
from dataclasses import dataclass
from pathlib import Path

import joblib
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import track

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


class Skipped(Exception):
    """A study's outside data are absent."""


@dataclass(frozen=True)
class Study:
    name: str
    out: Path
    data: Path | None = None
    cache: Path | None = None

    def files(self, folder, *names):
        """The paths of outside data, all of which must exist."""
        if self.data is None:
            raise Skipped(f"it needs a data folder that holds {folder}/")
        paths = [self.data / folder / name for name in names]
        if absent := [str(path) for path in paths if not path.is_file()]:
            raise Skipped(f"it needs {', '.join(absent)}")
        return paths

    def each(self, function, jobs):
        """`function(*job)` for each job. Finished jobs are kept on disk, and a later run reads them."""
        remembered = joblib.Memory(self.cache, verbose=0).cache(function)
        return [remembered(*job) for job in track(list(jobs), self.name, console=console)]

    def save_figure(self, name, figure):
        figure.savefig(self.out / f"{name}.png", dpi=90)

    def save_numbers(self, **numbers):
        """Write NAME.json, an entry a line, with five significant digits."""
        text = json.dumps(numbers, default=lambda array: array.tolist())
        rounded = json.loads(
            text, parse_float=lambda digits: float(f"{float(digits):.5g}"), parse_constant=str
        )
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items())
        (self.out / f"{self.name}.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


def panels(rows, columns, size, **sharing):
    """A figure and its rows × columns axes. `size` is in inches."""
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)
