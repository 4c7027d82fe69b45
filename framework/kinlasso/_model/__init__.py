"""The fitted model: how a search becomes one, its file, and its predictions."""

from kinlasso._model.model import POOLED, Factors, Links, Model, Recalibration
from kinlasso._model.provenance import has_training_rows
from kinlasso._model.training import Training

__all__ = ["POOLED", "Factors", "Links", "Model", "Recalibration", "Training", "has_training_rows"]
