"""The study's results as Markdown tables. A dash stands for a result that is missing."""

import math
from statistics import geometric_mean

from .sets import FAMILIES, ORDINARY

LINEAR = "separate", "pooled", "ridge", "mixed", "glmnet-separate", "glmnet-pooled"
TABLES = [
    ([name for name in FAMILIES if name not in ORDINARY], ("auto", "lines", *LINEAR, "boosting")),
    (list(ORDINARY), ("auto", "lines", "catboost", "ebm", "mgcv")),
]
"""The sets of each table, and the methods that are measured on them."""


def tables(results):
    """Return the tables of errors, from the results by set and method."""
    return "\n\n".join(_table(results, sets, methods) for sets, methods in TABLES)


def _table(results, sets, methods):
    """Give `auto`'s error and number of columns, and each other method's error over that."""

    def found(name, method, key="error"):
        return results.get(name, {}).get(method, {}).get(key, math.nan)

    ratios = {name: [found(name, method) / found(name, "auto") for method in methods[1:]] for name in sets}
    lines = [["Set", "auto", "Columns", *methods[1:]], ["---"] * (2 + len(methods))]
    for name in sets:
        own = _cell(found(name, "auto"), "#.4g"), _cell(found(name, "auto", "columns"), ".0f")
        lines.append([name, *own, *map(_cell, ratios[name])])
    means = map(geometric_mean, zip(*ratios.values(), strict=True))
    lines.append(["geometric mean", "", "", *map(_cell, means)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(number, spec=".3f"):
    return "–" if math.isnan(number) else format(number, spec)
