"""The results as the table and the plot of the docs."""

import json
import math
import os
import platform
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path

LIBRARIES = (
    "kinlasso",
    "scikit-learn",
    "celer",
    "skglm",
    "adelie",
    "glmnet",
    "LassoCV",
    "cv.glmnet",
    "version 0.1",
)


@dataclass
class Row:
    work: str
    ours: str
    beside: str = ""
    ratio: str = ""
    """Our time over the first one beside it."""
    times: dict = field(default_factory=dict)
    """Seconds by library, for the plot."""
    tolerances: dict = field(default_factory=dict)
    """Each library's own tolerance, from which the next run starts its search."""

    def __post_init__(self):
        self.times = {library: time for library, time in self.times.items() if math.isfinite(time)}

    def __str__(self):
        return f"| {self.work} | {self.ours} | {self.beside} | {self.ratio} |"


def seconds(value):
    return f"{value:.0f} s" if value >= 9.95 else f"{value:#.2g} s"


def against(work, ours, peer, theirs):
    """A row for our seconds beside one peer's."""
    return Row(
        work,
        seconds(ours),
        f"{peer} {seconds(theirs)}",
        f"{ours / theirs:.2f}",
        {"kinlasso": ours, peer: theirs},
    )


def read(docs):
    """The rows of each section, as last measured."""
    path = docs / "figures" / "speed.json"
    stored = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    return {name: [Row(**row) for row in rows] for name, rows in stored.items()}


def write(docs, sections):
    """Store the rows, put their table between the markers of speed.md, and draw the plot."""
    stored = {name: [asdict(row) for row in rows] for name, rows in sections.items()}
    encoded = json.dumps(stored, indent=1, ensure_ascii=False)
    (docs / "figures" / "speed.json").write_text(encoded + "\n", encoding="utf-8")
    rows = [row for rows in sections.values() for row in rows]
    lines = ["| Work | kinlasso | Beside it | Ratio |", "|---|---|---|---|", *map(str, rows)]
    table, page = "\n".join(["", "", *lines, "", _machine(), "", ""]), docs / "speed.md"
    between = re.compile("(?<=<!-- table -->).*(?=<!-- end of table -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: table, page.read_text(encoding="utf-8")), encoding="utf-8")
    if timed := [row for row in rows if row.times]:
        _plot(timed, docs / "figures" / "speed.png")


def _machine():
    processor, versions = platform.machine(), [f"Python {platform.python_version()}"]
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    for package in "numpy", "numba", *LIBRARIES[1:5]:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return f"Measured on one of {os.cpu_count()} cores of {processor}, with {', '.join(versions)}."


def _plot(rows, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for library, marker in zip(LIBRARIES, "os^vDPX*<", strict=True):
        if points := [(row.times[library], i) for i, row in enumerate(rows) if library in row.times]:
            style = {"color": "black", "s": 70, "zorder": 3} if library == "kinlasso" else {"alpha": 0.8}
            axes.scatter(*zip(*points, strict=True), marker=marker, label=library, **style)
    axes.set_yticks(range(len(rows)), [row.work.replace("`", "") for row in rows])
    axes.set(xscale="log", xlabel="CPU seconds on one thread", ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.set_axisbelow(True)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)
