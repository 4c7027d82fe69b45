"""The report's figures, for notebooks and papers.

Each function returns a matplotlib figure. If there is nothing to draw, it raises a `ValueError` that says
why.

Examples
--------
>>> from kinlasso import TransferRegressor, effects, plots
>>> from kinlasso.datasets import make_two_stage
>>> data = make_two_stage(50)
>>> model = TransferRegressor("offset").fit(data.X, data.y, task=data.task)
>>> plots.coefficients(model, top=10).savefig("coefficients.pdf")
>>> plots.forest(effects(model, data.X, data.y, task=data.task)).savefig("forest.pdf")
"""

from kinlasso._analysis.report.calibration import calibration
from kinlasso._analysis.report.coefficients import coefficients
from kinlasso._analysis.report.curves import curves
from kinlasso._analysis.report.differences import differences
from kinlasso._analysis.report.errors import errors
from kinlasso._analysis.report.forest import bands, forest
from kinlasso._analysis.report.links import links
from kinlasso._analysis.report.sets import sets
from kinlasso._analysis.report.tuning import features, surface, validation

__all__ = [
    "bands",
    "calibration",
    "coefficients",
    "curves",
    "differences",
    "errors",
    "features",
    "forest",
    "links",
    "sets",
    "surface",
    "validation",
]
