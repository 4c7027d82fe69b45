"""The earlier names of the schema, until their last user has been ported."""

from typing import Any

from kinlasso._input.learning import learn_schema
from kinlasso._input.matrices import as_matrix, check_finite, has_finite_norm
from kinlasso._input.schema import CellsFilled, Schema

__all__ = ["CellsFilled", "Encoder", "as_matrix", "check_finite", "has_finite_norm"]


class Encoder(Schema):
    @classmethod
    def learn(cls, *arguments: Any, **options: Any) -> Any:
        return learn_schema(*arguments, **options)
