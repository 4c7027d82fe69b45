"""The study's results as Markdown tables. A dash stands for a result that is missing."""

import math
from statistics import geometric_mean

REAL = "demo", "school", "gdsc", "abide"
"""The sets with one real outcome, over which the geometric means are taken."""
LINEAR = "separate", "pooled", "ridge", "mixed", "glmnet-separate", "glmnet-pooled"
RELEASED, DEFAULTS = "two-stage-average", ("auto", "auto-all")
COUNTED = *DEFAULTS, RELEASED, "separate", "pooled", "ridge", "glmnet-separate", "glmnet-pooled"


def tables(results):
    """Return the tables of errors, of ratios of errors and of column counts, from the results by set."""

    def column(method, key="error"):
        return {name: found.get(method, {}).get(key, math.nan) for name, found in results.items()}

    errors = {method: column(method) for method in (*DEFAULTS, RELEASED, *LINEAR, "boosting")}
    linear = {name: [errors[method][name] for method in LINEAR] for name in results}
    best = {name: min(filter(math.isfinite, own), default=math.nan) for name, own in linear.items()}
    ratios = {
        f"{method} / {title}": {name: errors[method][name] / rival[name] for name in results}
        for title, rival in {RELEASED: errors[RELEASED], "best linear baseline": best}.items()
        for method in DEFAULTS
    }
    reasons = [
        f"- {method} on {name}: {result['reason']}."
        for name, found in results.items()
        for method, result in found.items()
        if "reason" in result
    ]
    counts = {method: column(method, "columns") for method in COUNTED}
    parts = [
        _table("Error", errors, "#.4g"),
        "\n".join(reasons),
        _table("Ratio of errors", ratios, ".3f"),
        _table("Columns used", counts, ".1f"),
    ]
    return "\n\n".join(filter(None, parts))


def _table(title, columns, spec):
    names = next(iter(columns.values()))
    rows = {name: [column[name] for column in columns.values()] for name in names}
    real = [[column.get(name, math.nan) for name in REAL] for column in columns.values()]
    rows[f"geometric mean of {', '.join(REAL)}"] = map(geometric_mean, real)
    lines = [[title, *columns], ["---"] * (1 + len(columns))]
    for name, row in rows.items():
        lines.append([name, *("–" if math.isnan(number) else format(number, spec) for number in row)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
