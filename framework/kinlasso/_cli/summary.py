from kinlasso._cli.overview import overview as summary  # noqa: F401
