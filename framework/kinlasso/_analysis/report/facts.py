"""What was averaged, projected and rescaled, in the words that the summary and the report share."""

import math

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import counted
from kinlasso._input.labels import Label
from kinlasso._interfaces.fit import Panels
from kinlasso._model import Model

OPTIMISM = "These held-out losses are a little optimistic, since the same folds also tuned the model."


def averaged(model: Model) -> list[tuple[str, str]]:
    """Return each member's name, with its share and its held-out loss, or with why it was left out."""
    found = []
    for name, share, loss, left_out in model.members:
        measured = "" if math.isnan(loss) else f", and alone a held-out loss of {loss:.4g}"
        part = f"was left out. {left_out}" if left_out else f"has a share of {100 * share:.3g}%{measured}"
        found.append((name, part))
    return found


def projection(model: Model) -> str:
    """Say how many input columns the projection kept and what that cost, or nothing if there was none."""
    if (panels := model.panels) is None:
        return ""
    columns, whole = len(model.encoder.columns), panels.features[-1]
    kept = f"{panels.features[panels.chosen]:,} of {counted(columns, 'input column')}"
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
    found = []
    for task, own in sorted((model.rescaling or {}).items(), key=lambda item: -abs(np.log(item[1])).max()):
        sizes = [
            f"{float(f'{factor:.3g}'):,g} times the {name}"
            for name, factor in own._asdict().items()
            if factor != 1
        ]
        found.append((task, f"has {' and '.join(sizes)} of a typical task"))
    return found


def caveat(model: Model) -> str:
    """Return the warning that goes with the held-out losses of members and panels, if there are any."""
    measured = model.panels is not None or any(not math.isnan(member.loss) for member in model.members)
    return OPTIMISM if measured else ""
