"""What `fit` prints: what was chosen, each task's rows and features, and who lent to whom."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from kinlasso._cli.messages import printable
from kinlasso._input.labels import Label
from kinlasso._model import Links, Model

WIDTH = 100
MOST_TASKS = 30
"""Past this many tasks, the table shows only the largest and the smallest."""
MOST_FLOWS = 8


def summary(model: Model) -> str:
    parts = [_choices(model), _tasks(model), _flows(model.links) if model.links else []]
    return "\n\n".join(filter(None, map("\n".join, parts)))


def _choices(model: Model) -> Iterator[str]:
    encoder = model.encoder
    rows = _count(int(model.rows.sum()), "outcome value" if model.layout == "wide" else "row")
    facts = {
        "Strategy": f"{model.strategy}, with penalty {model.penalty} and family {model.family}",
        "Data": f"{_count(len(model.tasks), 'task')}, {rows}, {_count(len(encoder.names), 'feature')}",
        "Text": _some(
            [f"{name} ({len(levels)} levels)" for name, levels in encoder.levels.items() if levels]
        ),
        "Classes": _some(model.classes or ()),
        "Chosen": ", ".join(f"{name}={_value(value)}" for name, value in model.params.items()),
    }
    if model.sources is not None:
        unused = [task for task in model.lenders if task not in model.sources]
        facts |= {"Sources": _some(model.sources) or "none", "Not used": _some(unused)}
    for title, text in facts.items():
        yield from textwrap.wrap(
            printable(text), WIDTH, initial_indent=f"{title:<10}", subsequent_indent=" " * 10
        )


def _value(value: float | dict[Label, float]) -> str:
    if not isinstance(value, dict):
        return f"{value:.3g}"
    low, high = min(value.values()), max(value.values())
    return f"{low:.3g}" if low == high else f"{low:.3g}..{high:.3g} by task"


def _tasks(model: Model) -> Iterator[str]:
    effect = np.abs(model.coef).max(axis=1) * model.feature_scale
    used = np.count_nonzero(model.coef.any(axis=1), axis=1)
    shown, half = np.arange(len(model.tasks)), MOST_TASKS // 3
    if shortened := len(shown) > MOST_TASKS:
        by_size = np.argsort(-model.rows, kind="stable")
        shown = np.r_[by_size[:half], by_size[-half:]]
    rows = [["task", "rows", "features", "strongest, per standard deviation"]]
    for t in shown:
        strongest = [j for j in np.argsort(-effect[t], kind="stable")[:3] if effect[t, j]]
        signs = [
            "" if model.outcome == "classes" else "+" if model.coef[t, 0, j] > 0 else "-" for j in strongest
        ]
        names = "  ".join(
            sign + _clip(model.encoder.names[j]) for sign, j in zip(signs, strongest, strict=True)
        )
        rows.append([_clip(model.tasks[t]), f"{model.rows[t]:,}", f"{used[t]:,}", names])
    lines = _aligned(rows, "<>><")
    if shortened:
        lines.insert(half + 1, f"... {len(model.tasks) - 2 * half:,} tasks of sizes in between")
        lines.append(
            f"Tasks use {used.min():,} to {used.max():,} features, {np.median(used):g} at the median. "
            "`kinlasso coef` lists them all."
        )
    yield from lines


def _flows(links: Links) -> list[str]:
    size = np.abs(links.flow)
    largest = np.argsort(-size, axis=None, kind="stable")[: min(MOST_FLOWS, np.count_nonzero(size))]
    if not len(largest):
        return ["No task lends to another: B is zero."]
    rows = [["from", "to", "group", "B", "flow"]]
    for at in zip(*np.unravel_index(largest, size.shape), strict=True):
        group, giver, receiver = at
        names = links.tasks[giver], links.tasks[receiver], links.groups[group]
        rows.append([*map(_clip, names), f"{links.strength[at]:.3g}", f"{links.flow[at]:.3g}"])
    return [f"The largest of {_count(int(np.count_nonzero(size)), 'flow')}:", *_aligned(rows, "<<<>>")]


def _aligned(rows: list[list[str]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return ["  ".join(map(format, row, specs)).rstrip() for row in rows]


def _clip(label: Label, most: int = 32) -> str:
    text = printable(label)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _some(labels: Sequence[Label], most: int = 12) -> str:
    return ", ".join(map(str, labels[:most])) + (
        f" and {len(labels) - most:,} more" if len(labels) > most else ""
    )


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
