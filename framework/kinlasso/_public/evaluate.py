"""The names of `kinlasso.plugin` that concern evaluate."""

__all__: list[str] = []
