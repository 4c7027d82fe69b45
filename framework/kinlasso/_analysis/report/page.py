"""The report as one HTML file, with no script and nothing to fetch."""

import io
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import matplotlib.style
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from kinlasso._analysis.refitting import missing_plugins
from kinlasso._analysis.report import facts
from kinlasso._analysis.report.calibration import calibration
from kinlasso._analysis.report.coefficients import TOP, coefficients
from kinlasso._analysis.report.errors import errors
from kinlasso._analysis.report.evidence import Evidence, can_borrow
from kinlasso._analysis.report.features import features
from kinlasso._analysis.report.forest import forest
from kinlasso._analysis.report.links import MOST_GROUPS, busiest, links
from kinlasso._analysis.report.tuning import curves, surface, validation, varied
from kinlasso._errors import InputError
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.labels import Label
from kinlasso._model import Model

MOST_FLOWS = 15
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "kinlasso"}  # text stays text, and ids are repeatable


def page(fitted: TransferRegressor | TransferClassifier, title: str, evidence: Evidence | None) -> str:
    model, candidates = fitted._model, curves(fitted)
    # A table may spell as a number the label that the model has as text.
    comparison = evidence and evidence.comparison
    measured = comparison.by_task if comparison else {}
    by_task = {name: {str(task): error for task, error in own.items()} for name, own in measured.items()}
    pages = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["number"] = _number
    return pages.get_template("page.html").render(
        title=title,
        version=version("kinlasso"),
        fitted=fitted,
        model=model,
        evidence=evidence,
        comparison=comparison,
        evaluation=evidence and evidence.evaluation,
        effects=evidence and evidence.effects,
        events=model.events,
        facts=facts,
        can_borrow=can_borrow(fitted),
        pretrained=fitted.pretrained is not None,
        missing=missing_plugins(fitted),
        used=np.count_nonzero(model.coef.any(axis=(0, 1))),
        tasks=_tasks(model),
        by_task=by_task,
        wins=lambda name, rival: sum(error < by_task[rival][task] for task, error in by_task[name].items()),
        candidates=candidates,
        varied=varied(candidates),
        flows=model.links and model.links.largest_flows(MOST_FLOWS),
        busy=model.links and len(busiest(model.links)),
        most={"features": TOP, "groups": MOST_GROUPS},
        draw=_svg,
        figures={
            plot.__name__: plot
            for plot in (calibration, forest, errors, coefficients, features, validation, surface, links)
        },
    )


def _svg(plot: Callable[[Any], Figure], subject: Any) -> Markup:
    """Draw a figure as an inline SVG element, or give the reason why there is none."""
    drawn = io.StringIO()
    with matplotlib.style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, in its own fonts
        try:
            figure = plot(subject)
        except InputError as nothing:
            return Markup('<p class="note">{}</p>').format(nothing)
        figure.savefig(
            drawn, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    _, start, rest = drawn.getvalue().partition("<svg")
    return Markup(start + rest)


def _number(value: float | dict[Label, float], digits: int = 3) -> str:
    if isinstance(value, dict):
        low, high = (_number(end(value.values()), digits) for end in (min, max))
        return low if low == high else f"{low} to {high}, by task"
    if not np.isfinite(value):
        return "–" if np.isnan(value) else "∞"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:g}" if value == round(value, 2) and abs(value) < 1e9 else f"{value:#.{digits}g}"


def _tasks(model: Model) -> list[tuple[Label, int, int, list[str]]]:
    """List each task's label, its numbers of rows and of selected features, and its strongest features."""
    used = np.count_nonzero(model.coef.any(axis=1) * model.feature_scale, axis=1).tolist()
    strongest = [[model.encoder.names[j] for j in model.strongest(t)] for t in range(len(used))]
    return list(zip(model.tasks, model.rows.tolist(), used, strongest, strict=True))
