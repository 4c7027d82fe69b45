"""Draw the example table from ISLP's Bikeshare.csv: 60 days for each hour, categories one-hot encoded.

Usage: python draw.py ISLP_WHEEL
"""

import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

DAYS_PER_HOUR = 60
SEED = 0
CATEGORIES = {"season": "season", "mnth": "month", "weekday": "weekday", "weathersit": "weather"}
NUMBERS = ["day", "holiday", "workingday", "temp", "atemp", "hum", "windspeed"]


def draw(rentals):
    """`casual` and `registered` sum to the count, so they are not among the features."""
    rng = np.random.default_rng(SEED)
    rows = [
        np.sort(rng.choice(hour.index, DAYS_PER_HOUR, replace=False)) for _, hour in rentals.groupby("hr")
    ]
    drawn = rentals.loc[np.concatenate(rows)]
    outcome = pd.DataFrame({"hour": drawn["hr"], "log_rentals": np.log(drawn["bikers"]).round(4)})
    levels = pd.get_dummies(drawn[list(CATEGORIES)].astype(str).rename(columns=CATEGORIES), dtype=int)
    levels.columns = levels.columns.str.replace(r"\W+", "_", regex=True)
    return pd.concat([outcome, drawn[NUMBERS], levels], axis=1)


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1]) as wheel, wheel.open("ISLP/data/Bikeshare.csv") as source:
        table = draw(pd.read_csv(source))
    table.to_csv(Path(__file__).with_name("bikeshare.csv"), index=False, lineterminator="\n")
