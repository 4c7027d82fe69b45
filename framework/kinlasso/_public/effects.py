"""The names of `kinlasso.plugin` that concern effects."""

from kinlasso._interfaces.section import Section

__all__ = ["Section"]
