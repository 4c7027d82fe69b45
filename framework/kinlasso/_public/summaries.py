"""The names of `kinlasso.plugin` that concern summaries."""

__all__: list[str] = []
