"""The fitted model: how a search becomes one, its file, and its predictions."""

from kinlasso._model.model import POOLED, Model

__all__ = ["POOLED", "Model"]
