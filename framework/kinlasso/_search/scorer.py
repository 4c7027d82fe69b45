"""The scorer, under the name by which the kit imports it."""

from kinlasso._interfaces.scoring.scorer import Scorer

__all__ = ["Scorer"]
