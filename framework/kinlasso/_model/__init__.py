"""The fitted model: how a search becomes one, its file, and its predictions."""

from kinlasso._model.model import POOLED, Factors, Links, Model

__all__ = ["POOLED", "Factors", "Links", "Model"]
