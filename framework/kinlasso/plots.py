"""The report's figures, for notebooks and papers.

Each function returns a matplotlib figure. If there is nothing to draw, it raises a `ValueError` that says
why.
"""

from kinlasso._analysis.report.calibration import calibration
from kinlasso._analysis.report.coefficients import coefficients
from kinlasso._analysis.report.errors import errors
from kinlasso._analysis.report.features import features
from kinlasso._analysis.report.forest import forest
from kinlasso._analysis.report.links import links
from kinlasso._analysis.report.tuning import surface, validation

__all__ = ["calibration", "coefficients", "errors", "features", "forest", "links", "surface", "validation"]
