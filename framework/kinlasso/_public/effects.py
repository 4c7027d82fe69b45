"""The names of `kinlasso.plugin` that concern effects."""

__all__: list[str] = []
