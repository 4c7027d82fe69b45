"""Check that the lower bounds in pyproject.toml are true. `make test-lowest` runs both commands.

`lowest.py pins` prints each requirement, pinned to its lower bound. `lowest.py run`, in an environment with
those pins, runs the README's commands and Python examples, and then some that reach the other libraries.
"""

import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# A search of all strategies would spend a minute compiling their solvers.
TUNE = "--y outcome --task site --strategy offset,joint --trials 8 -o tuned.kin"
MORE_COMMANDS = [
    f"kinlasso tune data.xlsx {TUNE} --storage sqlite:///study.db",
    f"kinlasso tune data.parquet {TUNE} --storage study.journal --criterion alo",
    "kinlasso predict tuned.kin data.parquet",
    "kinlasso --help",
]


def print_pins() -> None:
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    if unbounded := [one for one in requirements if ">=" not in one]:
        sys.exit(f"These requirements have no lower bound: {unbounded}")
    print("\n".join(requirements).replace(">=", "=="))


def write_tables(folder: Path) -> None:
    """Write the files that the commands name, with a text column and an empty cell among the features."""
    import polars as pl  # `pins` runs before anything is installed.

    table = pl.read_csv(ROOT / "studies" / "bikeshare" / "bikeshare.csv").filter(pl.col("hour") < 3)
    table = table.select(
        "temp",
        "windspeed",
        hum=pl.when(pl.int_range(pl.len()) > 0).then("hum"),
        day=pl.when(pl.col("workingday") == 1).then(pl.lit("work")).otherwise(pl.lit("rest")),
        site=pl.format("site {}", "hour"),
        outcome="log_rentals",
    )
    table.write_csv(folder / "data.csv")
    table.write_excel(folder / "data.xlsx")
    table.write_parquet(folder / "data.parquet")
    table.drop("outcome").write_csv(folder / "new.csv")
    table.tail(-20).write_csv(folder / "later.csv")
    (folder / "studies").symlink_to(ROOT / "studies")


def run_examples() -> None:
    readme = (ROOT / "README.md").read_text("utf-8")
    commands = re.findall(r"(?m)^(?:\$ | {4})(kinlasso .*)", readme)
    script = "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", readme))
    if not script or {"compare", "fit", "predict", "report"} - {command.split()[1] for command in commands}:
        sys.exit("Did not find compare, fit, predict, report and a Python example in the README.")
    with tempfile.TemporaryDirectory() as folder:
        write_tables(Path(folder))
        Path(folder, "readme.py").write_text(script, "utf-8")
        for command in [*commands, "python readme.py", *MORE_COMMANDS]:
            print(command, flush=True)
            program, *arguments = shlex.split(command, comments=True)
            line = [Path(sys.executable).with_name(program), *arguments]
            done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{done.stderr}\nThat command fails with the lowest declared versions.")


if __name__ == "__main__":
    {"pins": print_pins, "run": run_examples}[sys.argv[1]]()
