"""What a model was fitted to and how, in the words that the summary and the report share."""

import math

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import counted, first_few
from kinlasso._input.labels import Label
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.findings import Member, Members, Panels, Scales
from kinlasso._model import Model

OPTIMISM = "These held-out losses are a little optimistic, since the same folds also tuned the model."


def outcome(model: Model) -> str:
    """Name the outcome as the user's table did."""
    names = model.training.outcome_names if model.training else ()
    if model.family.is_censored:
        return f"survival ({', '.join(names)})" if names else "survival"
    return first_few(names) if names else "y"


def follow_up(model: Model) -> list[tuple[Label, str]]:
    """Return each task with the time past which it has no survival curve, the earliest first."""
    if not model.family.is_censored:
        return []
    ends = sorted(zip(model.parts[Baselines].follow_up.tolist(), range(len(model.tasks)), strict=False))
    return [
        (model.tasks[t], f"at about {end:.2g}" if end < 100 else f"at about {end:,.0f}") for end, t in ends
    ]


def averaged(model: Model) -> list[tuple[str, str]]:
    """Return each member's name, with its share and its held-out loss, or with why it was left out."""
    found = []
    for name, share, loss, left_out in _members(model):
        measured = "" if math.isnan(loss) else f", and alone a held-out loss of {loss:.4g}"
        percent = "under 0.1" if 0 < share < 0.001 else f"{100 * share:.3g}"
        part = f"was left out. {left_out}" if left_out else f"has a share of {percent}%{measured}"
        found.append((name, part))
    return found


def projection(model: Model) -> str:
    """Say how many input columns the projection kept and what that cost, or nothing if there was none."""
    if (panels := model.parts.get(Panels)) is None:
        return ""
    columns, whole = len(model.schema.columns), panels.features[-1]
    kept = f"{panels.features[panels.chosen]:,} of {counted(columns, 'input column')}"
    # Descriptors enter after the projection, unless they are forced or in a pair.
    used, of = np.asarray(model.coef.any(axis=(0, 1))), model.schema.columns_of
    between = used & ~model.varied.any(axis=0)
    if (more := min(of(used).sum() - panels.features[panels.chosen], of(between).sum())) > 0:
        kept += f" and {counted(more, 'descriptor')} of the tasks"
    if panels.chosen == len(panels.features) - 1:
        return f"{kept}: the whole model was kept"
    if not math.isfinite(cost := excess(panels)[panels.chosen]):
        return f"{kept}, where the whole model uses {whole:,}"
    change = (
        f"{abs(cost):,.1f}% {'above' if cost > 0 else 'below'}" if abs(cost) >= 0.05 else "within 0.1% of"
    )
    rival = f"all {whole:,}" if whole == columns else f"the whole model, which uses {whole:,}"
    return f"{kept}, at a held-out loss {change} that of {rival}"


def excess(panels: Panels) -> Floats:
    """Return each panel's loss above the whole model's, in percent. It is not finite if the latter is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(100 * (panels.loss - panels.loss[-1]) / abs(panels.loss[-1]))


def rescaled(model: Model) -> list[tuple[Label, str]]:
    """Return each rescaled task with how it differs from a typical one, the most unusual first."""
    found, factors = [], model.parts[Scales].by_task if Scales in model.parts else {}
    for task, own in sorted(factors.items(), key=lambda item: -abs(np.log(item[1])).max()):
        sizes = [
            f"{float(f'{factor:.3g}'):,g} times the {name}"
            for name, factor in own._asdict().items()
            if factor != 1
        ]
        found.append((task, f"has {' and '.join(sizes)} of a typical task"))
    return found


def caveat(model: Model) -> str:
    """Return the warning that goes with the held-out losses of members and panels, if there are any."""
    measured = Panels in model.parts or any(not math.isnan(member.loss) for member in _members(model))
    return OPTIMISM if measured else ""


def _members(model: Model) -> tuple[Member, ...]:
    return model.parts[Members].members if Members in model.parts else ()
