"""The scikit-learn estimators."""

from kinlasso._estimators.classifier import TransferClassifier
from kinlasso._estimators.loading import load
from kinlasso._estimators.regressor import TransferRegressor

__all__ = ["TransferClassifier", "TransferRegressor", "load"]
