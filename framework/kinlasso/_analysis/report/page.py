"""The report as one HTML file, with no script and nothing to fetch."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import matplotlib.style
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from kinlasso._analysis.credible_sets import CredibleSets
from kinlasso._analysis.refitting import Estimator, missing_plugins
from kinlasso._analysis.report import (
    calibration,
    coefficients,
    curves,
    errors,
    facts,
    forest,
    links,
    sets,
    tuning,
)
from kinlasso._analysis.report.drawing import new_figure
from kinlasso._analysis.report.evidence import Evidence, can_borrow
from kinlasso._errors import FILTERS, InputError
from kinlasso._input.labels import Label
from kinlasso._interfaces.findings import Panels, Recalibrations, Transfers
from kinlasso._model.shapes import features_in_use, shapes_in_use, strongest

_SVG = {"svg.fonttype": "none", "svg.hashsalt": "kinlasso"}  # text stays text, and ids are repeatable
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def page(
    fitted: Estimator, title: str, evidence: Evidence | None, credible: CredibleSets | None = None
) -> str:
    model = fitted._model
    missing = missing_plugins(fitted)  # This imports the plugins, and with them the classes of their parts.
    comparison = evidence and evidence.comparison
    measured = comparison.by_task if comparison else {}
    # A table may spell as a number the label that the model has as text.
    by_task = {name: {str(task): error for task, error in own.items()} for name, own in measured.items()}
    template = _templates().get_template("page.html")
    return template.render(
        title=title,
        version=version("kinlasso"),
        fitted=fitted,
        model=model,
        used=features_in_use(model),
        shapes=shapes_in_use(model),
        panels=model.parts.get(Panels),
        recalibrations=model.parts.get(Recalibrations),
        transfers=model.parts.get(Transfers),
        sections=[section for part in model.parts if (section := part.section())],
        can_borrow=can_borrow(fitted),
        pretrained=fitted.pretrained is not None,
        missing=missing,
        evidence=evidence,
        comparison=comparison,
        evaluation=evidence and evidence.evaluation,
        effects=evidence and evidence.effects,
        credible=credible,
        by_task=by_task,
        wins=lambda name, rival: sum(error < by_task[rival][task] for task, error in by_task[name].items()),
    )


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": _number, "rows": _rows}
    modules = calibration, coefficients, curves, errors, facts, forest, links, sets, tuning
    templates.globals |= {module.__name__.rpartition(".")[2]: module for module in modules}
    templates.globals |= {"draw": _svg, "strongest": strongest, "section_figure": _section_figure}
    return templates


def _svg(plot: Callable[[Any], Figure], subject: Any) -> Markup:
    """Draw a figure as an inline SVG element, or give the reason why there is none."""
    drawn = io.StringIO()
    with FILTERS, warnings.catch_warnings(), matplotlib.style.context(["default", _SVG]):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, in its own fonts
        try:
            figure = plot(subject)
        except InputError as nothing:
            return Markup('<p class="note">{}</p>').format(nothing)
        figure.savefig(drawn, format="svg", dpi=150, metadata=_NO_METADATA)
    _, start, rest = drawn.getvalue().partition("<svg")
    return Markup(start + rest)


def _section_figure(draw: Callable[[Figure], object]) -> Figure:
    draw(figure := new_figure(4))
    return figure


def _rows(columns: Mapping[str, Sequence[Any]]) -> list[list[str]]:
    """Write the columns of a section's table as rows of text."""
    rows = zip(*columns.values(), strict=True)
    return [[_number(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in rows]


def _number(value: float | dict[Label, float], digits: int = 3) -> str:
    if isinstance(value, dict):
        low, high = (_number(end(value.values()), digits) for end in (min, max))
        return low if low == high else f"{low} to {high}, by task"
    if not np.isfinite(value):
        return "–" if np.isnan(value) else "∞"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:g}" if value == round(value, 2) and abs(value) < 1e9 else f"{value:#.{digits}g}"
