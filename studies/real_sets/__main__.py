"""Measure each method's held-out error in ten 70/30 splits of real data, or print the results as tables.

A set is FOLDER/NAME/data.csv.gz, with the columns task and y, or task, time and event, or a column y_NAME for
each task. A column date keeps each day's rows on one side. A run replaces only the results that it measures.
It needs the dev extra, the packages catboost and interpret-core, and R with glmnet and mgcv.
"""

import argparse
import json
import shutil
import sys
import warnings
from pathlib import Path

from .methods import METHODS, measure
from .sets import FAMILIES, read
from .tables import TABLES, tables

RESULTS = Path(__file__).parents[2] / "docs" / "figures" / "accuracy.json"


def load(path):
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def save(path, name, method, result):
    """Replace one result in the file, which has a line for each, with six significant digits."""
    results = load(path)
    rounded = json.loads(
        json.dumps(result, allow_nan=False), parse_float=lambda digits: float(f"{float(digits):.6g}")
    )
    results.setdefault(name, {})[method] = rounded

    def block(found):
        return ",\n".join(f'  "{key}": {json.dumps(found[key])}' for key in METHODS if key in found)

    blocks = ",\n".join(f'"{key}": {{\n{block(results[key])}\n}}' for key in FAMILIES if key in results)
    path.write_text(f"{{\n{blocks}\n}}\n", encoding="utf-8")


def run(folder, names, methods, path):
    if not shutil.which("Rscript") and (
        in_r := [name for name in methods if name.startswith(("glmnet", "mgcv"))]
    ):
        print(f"Skipped {' and '.join(in_r)}: R is not installed.", file=sys.stderr)
        methods = [method for method in methods if method not in in_r]
    for name in names:
        try:
            rows = read(name, folder)
        except FileNotFoundError:
            print(f"Skipped {name}: there is no {Path(folder, name, 'data.csv.gz')}.", file=sys.stderr)
            continue
        suited = next(own for sets, own in TABLES if name in sets)
        for method in filter(suited.__contains__, methods):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*empty")
                result = measure(method, rows)
            save(path, name, method, result)
            print(f"{name}, {method}: {result.get('reason') or format(result['error'], '#.4g')}", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m studies.real_sets", description=__doc__)
    parser.add_argument("folder", nargs="?", default=".", help="the folder of the sets")
    parser.add_argument("--sets", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--results", type=Path, default=RESULTS, help="the JSON file of results")
    parser.add_argument("--table", action="store_true", help="print the stored results, and measure nothing")
    options = parser.parse_args(arguments)
    if options.table:
        print(tables(load(options.results)))
    else:
        run(options.folder, options.sets, options.methods, options.results)


if __name__ == "__main__":
    main()
