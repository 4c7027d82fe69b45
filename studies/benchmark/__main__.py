"""Time kinlasso beside its peers, and write the table and the plot of docs/speed.md."""

import argparse
import os
import sys
from pathlib import Path

from . import families, first_use, fits, paths, report
from .data import Skipped

SECTIONS = first_use.SECTIONS | paths.SECTIONS | fits.SECTIONS | families.SECTIONS


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m studies.benchmark", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--data", type=Path, help="the folder with school/, gdsc/, abide/ and imdb_genres/")
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[2] / "docs", help="to write to")
    options = parser.parse_args(arguments)
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    # Every measurement runs in a new process, which inherits these.
    os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")})

    results = report.read(options.docs)
    for name in options.sections or SECTIONS:
        try:
            results[name] = SECTIONS[name](options.data, results.get(name))
        except Skipped as reason:
            print(f"Skipped {name}: {reason}.", file=sys.stderr)
            continue
        print(*results[name], sep="\n", flush=True)
        report.write(options.docs, {name: results[name] for name in SECTIONS if name in results})


if __name__ == "__main__":
    main()
