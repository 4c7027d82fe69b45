"""The names of `kinlasso.plugin` that concern model."""

__all__: list[str] = []
