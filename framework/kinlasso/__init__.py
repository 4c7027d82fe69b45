"""Sparse models for related data sets that borrow from each other."""

import importlib
from typing import TYPE_CHECKING, Any

from kinlasso import _released

if TYPE_CHECKING:
    from kinlasso._analysis.combined import combine
    from kinlasso._analysis.compare import compare
    from kinlasso._analysis.credible_sets import credible_sets
    from kinlasso._analysis.effects.analysis import effects
    from kinlasso._analysis.new_rows import evaluate
    from kinlasso._analysis.regularization_path import regularization_path
    from kinlasso._errors import UnusualRowWarning
    from kinlasso._estimators import TransferClassifier, TransferRegressor, load
    from kinlasso._summaries.site import summarize

__version__ = "0.2.0"

__all__ = [
    "TransferClassifier",
    "TransferRegressor",
    "UnusualRowWarning",
    "combine",
    "compare",
    "credible_sets",
    "effects",
    "evaluate",
    "load",
    "regularization_path",
    "summarize",
]

_HOMES = {
    "UnusualRowWarning": "_errors",
    "combine": "_analysis.combined",
    "compare": "_analysis.compare",
    "credible_sets": "_analysis.credible_sets",
    "effects": "_analysis.effects.analysis",
    "evaluate": "_analysis.new_rows",
    "regularization_path": "_analysis.regularization_path",
    "summarize": "_summaries.site",
}

_released.install()


def __getattr__(name: str) -> Any:
    # numba and scikit-learn take over a second to import, which `kinlasso --help` must not pay.
    if name not in __all__:
        raise AttributeError(f"module 'kinlasso' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kinlasso.{_HOMES.get(name, '_estimators')}"), name)


def __dir__() -> list[str]:
    return __all__
