"""Run all of the papers' studies, or one with sizes of your choice."""

import argparse
import inspect
import time
from pathlib import Path

from . import adaptive, gamtl_artificial, gamtl_table, imdb, noise, ratios, simulation
from .study import Skipped, Study, console

STUDIES = {
    module.__name__.rpartition(".")[2]: module
    for module in (noise, ratios, simulation, adaptive, imdb, gamtl_artificial, gamtl_table)
}


def parser():
    top = argparse.ArgumentParser(prog="python -m studies.papers", description=__doc__)
    top.add_argument("--data", type=Path, help="the folder that holds imdb_genres/ and hiv_nrti/")
    top.add_argument("--out", type=Path, default="build/studies", help="where figures and numbers go")
    top.add_argument("--quick", action="store_true", help="tiny sizes and no resuming, to check the code")
    top.add_argument("--cache", type=Path, default="build/studies-cache", help="where finished jobs are kept")
    choices = top.add_subparsers(dest="study")
    for name, module in STUDIES.items():
        one = choices.add_parser(
            name,
            help=module.__doc__.partition("\n")[0],
            description=f"{module.__doc__} {module.run.__doc__ or ''}",
        )
        for option in list(inspect.signature(module.run).parameters.values())[1:]:
            one.add_argument(
                f"--{option.name.replace('_', '-')}",
                type=type(option.default),
                default=argparse.SUPPRESS,
                help=f"default: {option.default}",
            )
    return top


def main(arguments=None):
    sizes = vars(parser().parse_args(arguments))
    chosen, data, out, quick, cache = (sizes.pop(key) for key in ("study", "data", "out", "quick", "cache"))
    out.mkdir(parents=True, exist_ok=True)
    for name in [chosen] if chosen else STUDIES:
        module, start = STUDIES[name], time.process_time()
        try:
            module.run(
                Study(name, out, data, None if quick else cache), **(module.QUICK if quick else {}) | sizes
            )
        except Skipped as reason:
            console.print(f"{name}: skipped, as {reason}. docs/results.md describes the data.")
        else:
            console.print(f"{name}: written to {out} in {time.process_time() - start:.0f} CPU seconds")


if __name__ == "__main__":
    main()
