"""What the commands print of a model: what was chosen, each task's features, and who lent to whom."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from kinlasso._analysis.report.facts import averaged, caveat, projection, rescaled
from kinlasso._errors import counted, first_few
from kinlasso._input.labels import Label
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.findings import Recalibrations, Transfers
from kinlasso._interfaces.section import Section
from kinlasso._model import Model
from kinlasso._model.shapes import features_in_use, shapes_in_use, strongest
from kinlasso._printing import aligned, printable

WIDTH = 100
MOST_TASKS = 30
"""Past this many tasks, the table shows only the largest and the smallest."""
MOST_FLOWS = 8
MOST_NAMES = 12
MOST_RESCALED = 5
MOST_BORROWING = 8
_LOSS = "least validation loss (mean deviance; optimistic)"


def overview(model: Model) -> str:
    blocks = [_choices(model), _tasks(model), _nothing_predicts(model), _borrowed(model), _flows(model)]
    blocks += [_section(section) for part in model.parts if (section := part.section())]
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def lenders(names: Sequence[object], weights: Iterable[float]) -> str:
    """Tabulate the weights of several pretrained models."""
    rows = [
        [name, f"{weight:.3g}", "ignored" * (not weight)] for name, weight in zip(names, weights, strict=True)
    ]
    return "\n".join(aligned([["pretrained", "weight", ""], *rows], "<><"))


def recalibrations(model: Model, before: Model) -> str:
    """Tabulate what has been done to each recalibrated task. `before` is the model that it came from."""
    has_baseline = Baselines in model.parts
    shifts = (
        [f"shift {_clip(label)}" for label in model.classes or ()] if model.coef.shape[1] > 1 else ["shift"]
    )
    rows = [["task", "starts from", "rows", *shifts, "slope", "baseline" * has_baseline]]
    for task, own in model.parts[Recalibrations].by_task.items():
        origin = "its own model" if task in before.tasks else "the pooled model"
        origin = "the model" if before.layout == "single" else origin
        numbers = f"{own.rows:,}", *(f"{shift:+.3g}" for shift in own.shift), f"{own.slope:.3g}"
        baseline = "its own" if own.own_baseline else "shifted"
        rows.append([_clip(task), origin, *numbers, baseline * has_baseline])
    note = (
        "The linear predictor is now shift + slope × the fitted one. The slope is 1 unless the rows show\n"
        "otherwise. Judge the result with `kinlasso evaluate`, on rows other than these."
    )
    return "\n".join([*aligned(rows, "<<" + ">" * (len(rows[0]) - 3) + "<"), "", note])


def front(study: Any) -> list[str]:
    """Tabulate each size of model that no smaller one matches."""
    by_size = {trial.values[1]: trial for trial in reversed(study.best_trials)}
    rows = [
        [f"{size:.0f}", f"{trial.values[0]:.5g}", _contender(trial)]
        for size, trial in sorted(by_size.items())
    ]
    return aligned([["features", _LOSS, "strategy, penalty"], *rows], "><<")


def standings(study: Any, wanted: int) -> list[str]:
    """Count the trials, and tabulate each strategy's best loss among those that were not pruned."""
    complete = sorted((t for t in study.trials if t.state.name == "COMPLETE"), key=lambda trial: trial.value)
    best: dict[str, str] = {}
    for trial in complete:
        best.setdefault(_contender(trial), f"{trial.value:.5g}")
    count = len(study.trials)
    exhausted = "; there are no more points to try" if count < wanted else ""
    heading = f"Trials    {count}, of which {count - len(complete)} pruned{exhausted}"
    return [heading, "", *aligned([("strategy, penalty", _LOSS), *best.items()], "<<")]


def _contender(trial: Any) -> str:
    return ", ".join(trial.user_attrs["contender"])


def _choices(model: Model) -> Iterator[str]:
    schema, shapes = model.schema, shapes_in_use(model)
    rows = counted(int(model.rows.sum()), "outcome value" if model.layout == "wide" else "row")
    features = counted(int((~schema.is_shaped).sum()), "feature")
    text_columns = [f"{name} ({len(levels)} levels)" for name, levels in schema.levels.items() if levels]
    facts = {
        "Strategy": f"{model.strategy}, with penalty {model.penalty} and family {model.link.name}",
        "Data": f"{counted(len(model.tasks), 'task')}, {rows}, {features}",
        "Text": first_few(text_columns, MOST_NAMES),
        "Curves": first_few([shape.name for shape in shapes if len(shape.columns) == 1], MOST_NAMES),
        "Pairs": first_few([shape.name for shape in shapes if len(shape.columns) == 2], MOST_NAMES),
        "Classes": first_few(model.classes or (), MOST_NAMES),
        "Event": _event(model),
        "Chosen": ", ".join(f"{name}={_value(value)}" for name, value in model.params.items()),
    }
    for title, text in facts.items():
        yield from _entry(title, text)
    if model.sources is not None:
        unused = [task for task in model.lenders if task not in model.sources]
        yield from _entry("Sources", *_sources(model.sources, model.extras.get("source_shares")))
        yield from _entry("Not used", first_few(unused, MOST_NAMES))
    yield from _entry("Averaged", *(f"{name} {text}" for name, text in averaged(model)))
    yield from _entry("Features", projection(model))
    odd = [f"{_clip(task)} {text}" for task, text in rescaled(model)]
    if len(odd) > MOST_RESCALED:
        odd[MOST_RESCALED:] = [f"and {counted(len(odd) - MOST_RESCALED, 'more task')}"]
    yield from _entry("Rescaled", *odd)
    yield from _entry("Note", caveat(model))


def _event(model: Model) -> str:
    """Name the one of two classes that the signs describe."""
    if not model.classes or len(model.classes) > 2 or model.coef.shape[1] > 1:
        return ""
    return f"{model.classes[model.event_class]}: a feature marked + makes it more likely"


def _sources(sources: Sequence[Label], shares: Sequence[float] | None) -> Iterator[str]:
    """List the tasks that lent. If several pools were averaged, say in how much of the model each did."""
    if shares is None:
        yield first_few(sources, MOST_NAMES) or "none"
        return
    yield "The rows cannot tell which sources help, so the models of several pools are averaged."
    for share in sorted(set(shares), reverse=True):
        alike = [source for source, own in zip(sources, shares, strict=True) if own == share]
        yield f"In {share:.0%} of the model: {first_few(alike, MOST_NAMES)}"


def _entry(title: str, *texts: str) -> Iterator[str]:
    """Wrap texts beside their title, each from a new line. Without any text there is no title."""
    for text in texts:
        yield from textwrap.wrap(
            printable(text), WIDTH, initial_indent=f"{title:<10}", subsequent_indent=" " * 10
        )
        title = ""


def _value(value: float | dict[Label, float]) -> str:
    if not isinstance(value, dict):
        return f"{value:.3g}"
    low, high = min(value.values()), max(value.values())
    return f"{low:.3g}" if low == high else f"{low:.3g}..{high:.3g} by task"


def _tasks(model: Model) -> Iterator[str]:
    used = features_in_use(model).sum(axis=1)
    shown, half = np.arange(len(model.tasks)), MOST_TASKS // 3
    if shortened := len(shown) > MOST_TASKS:
        by_size = np.argsort(-model.rows, kind="stable")
        shown = np.r_[by_size[:half], by_size[-half:]]
    rows = [["task", "rows", "features", "strongest, per standard deviation" * bool(used.any())]]
    for t in shown.tolist():
        names = "  ".join(sign + _clip(name) for sign, name in strongest(model, t))
        rows.append([_clip(model.tasks[t]), f"{model.rows[t]:,}", f"{used[t]:,}", names])
    lines = aligned(rows, "<>><")
    if shortened:
        lines.insert(half + 1, f"... {len(model.tasks) - 2 * half:,} tasks of sizes in between")
    if shortened and used.any():
        lines.append(
            f"Tasks use {used.min():,} to {used.max():,} features, {np.median(used):g} at the median. "
            "`kinlasso coef` lists them all."
        )
    yield from lines


def _nothing_predicts(model: Model) -> list[str]:
    """Say why a tuned model has no feature."""
    if model.coef.any() or not model.results.get("loss"):
        return []
    return ["Nothing predicts the outcome better than chance on held-out rows, so the model uses no feature."]


def _borrowed(model: Model) -> Iterator[str]:
    """List the coefficients about which a task's own rows say nothing."""
    borrowed, names = features_in_use(model) & ~model.varied, np.array(model.schema.names, object)
    describing = borrowed.any(axis=0) & ~model.varied.any(axis=0) & (model.feature_scale > 0)
    if describing.any() and not model.lenders:
        yield f"These features vary only between tasks: {first_few(map(_clip, names[describing]), 4)}"
        borrowed &= ~describing
    if not len(tasks := np.flatnonzero(borrowed.any(axis=1))):
        return
    yield "These features do not vary within a task, so its coefficients for them are borrowed:"
    for t in tasks[:MOST_BORROWING]:
        for state, chosen in ("constant", model.measured[t]), ("unmeasured", ~model.measured[t]):
            if listed := first_few(map(_clip, names[borrowed[t] & chosen]), 4):
                yield f"  {state} in {_clip(model.tasks[t])}: {listed}"
    if (more := len(tasks) - MOST_BORROWING) > 0:
        yield f"  and some in {counted(more, 'more task')}. `kinlasso coef --details` marks them all."


def _flows(model: Model) -> list[str]:
    if (links := model.parts.get(Transfers)) is None:
        return []
    if not (flows := links.largest_flows(MOST_FLOWS)):
        return ["No task lends to another: B is zero."]
    rows = [["from", "to", "group", "B", "flow"]]
    rows += [[*map(_clip, flow[:3]), f"{flow[3]:.3g}", f"{flow[4]:.3g}"] for flow in flows]
    return [f"The largest of {counted(int(np.count_nonzero(links.flow)), 'flow')}:", *aligned(rows, "<<<>>")]


def _section(section: Section) -> Iterator[str]:
    """Give the text of a part's section. Its table and its figure are left to the report."""
    if section.paragraphs:
        yield printable(section.title)
    for paragraph in section.paragraphs:
        yield from textwrap.wrap(printable(paragraph), WIDTH, initial_indent="  ", subsequent_indent="  ")


def _clip(label: Label, most: int = 32) -> str:
    text = printable(label)
    return text if len(text) <= most else f"{text[: most - 1]}…"
