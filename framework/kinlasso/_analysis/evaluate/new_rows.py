"""The former place of `evaluate`."""

from kinlasso._analysis.new_rows import evaluate as evaluate
