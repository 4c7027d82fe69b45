"""One table gives one model in any container or file, and that model predicts from any other."""

import contextlib
import datetime as dt
import io
import tempfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from kinlasso import TransferRegressor, load
from kinlasso._cli import app

pytestmark = pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning")

ROWS = 24
TASKS = {
    "text": st.sampled_from(["007", "7", "NA", "north", "Zürich", "1.10", "a b"]),
    "integers": st.integers(-(10**9), 10**9),
    "booleans": st.booleans(),
    "floats": st.integers(-999, 999).map(lambda n: n / 10),
    "decimals": st.integers(-99, 999).map(lambda n: Decimal(10 * n).scaleb(-2)),
    "dates": st.dates(dt.date(1950, 1, 1), dt.date(2100, 1, 1)),
    "moments": st.integers(0, 10**4).map(lambda n: dt.datetime(2020, 1, 1) + dt.timedelta(hours=12 * n)),
}
FRAMES = {
    "pandas": lambda table: table.to_pandas(),
    "nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "pyarrow": lambda table: table,
}
FILES = {
    "pandas.csv": lambda table, name: table.to_pandas().to_csv(name, index=False),
    "polars.csv": lambda table, name: pl.from_arrow(table).write_csv(name),
    "table.parquet": lambda table, name: pl.from_arrow(table).write_parquet(name),
    "table.xlsx": lambda table, name: pl.from_arrow(table).write_excel(name),
}


@st.composite
def tables(draw, labels):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    tasks = draw(st.lists(labels, min_size=2, max_size=3, unique=True))
    task = np.arange(ROWS) % len(tasks)
    columns = {
        "dose": rng.normal(size=ROWS).round(3),
        "visits": rng.integers(0, 9, ROWS),
        "smokes": rng.permutation(ROWS) < 10,
        "blood": rng.permutation(["A", "B", "AB"] * (ROWS // 3)),
    }
    signal = task * columns["dose"] + columns["visits"] + columns["smokes"] + (columns["blood"] == "A")
    columns["y"] = (signal + rng.normal(size=ROWS)).round(3)
    cells = {name: values.tolist() for name, values in columns.items()} | {"site": [tasks[t] for t in task]}
    for name, row in draw(
        st.lists(st.tuples(st.sampled_from(list(cells)), st.integers(0, ROWS - 1)), max_size=4)
    ):
        cells[name][row] = None
    return pa.table(cells)


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def as_arrays(table):
    """Encode the features by hand."""
    frame = table.to_pandas()
    levels = pd.get_dummies(frame.blood, dtype=float).mask(frame.blood.isna())
    X = pd.concat([frame[["dose", "visits", "smokes"]].astype(float), levels], axis=1)
    return X.to_numpy(), frame.y.to_numpy(), np.array(table["site"].to_pylist(), dtype=object)


def estimator():
    return TransferRegressor("separate", params={"lambda_task": 0.05}, unknown_task="pooled", tol=1e-12)


def fit(source, table):
    if source in FRAMES:
        convert = FRAMES[source]
        whole = convert(table)
        estimator().fit(convert(table.drop(["y", "site"])), whole["y"], whole["site"]).save("model.kin")
    else:
        run(
            f"fit {source} --y y --task site --strategy separate --set lambda_task=0.05"
            " --unknown-task pooled --tol 1e-12 -o model.kin"
        )
    return load("model.kin")


def predict(model, source, table):
    if source in FRAMES:
        frame = FRAMES[source](table.select(table.column_names[::-1]))
        return model.predict(frame, frame["site"])
    return pd.read_csv(io.StringIO(run(f"predict model.kin {source} --task site"))).prediction


def check(table, pairs):
    """Fit from each key of `pairs`, predict from its values, and compare with the table's own fit.

    Arrays have no holes, so that is compared with a fit to arrays where the features are complete.
    """
    X, y, task = as_arrays(table)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        expected = predict(fit("pyarrow", table), "pyarrow", table)
        if not np.isnan(X).any():
            known = ~np.isnan(y)
            plain = estimator().fit(X[known], y[known], task[known])
            assert_allclose(expected, plain.predict(X, task), atol=1e-4)
        for name, write in FILES.items():
            write(table, name)
        for source, others in pairs.items():
            model = fit(source, table)
            assert model.coef_names_.tolist() == [
                "dose",
                "visits",
                "smokes",
                "blood=A",
                "blood=AB",
                "blood=B",
            ]
            for other in others:
                found = predict(model, other, table)
                assert_allclose(found, expected, atol=1e-4, err_msg=f"fitted from {source}, given {other}")


@pytest.mark.full
@pytest.mark.parametrize("labels", TASKS.values(), ids=TASKS)
@settings(max_examples=2)
@given(data=st.data())
def test_each_source_agrees_with_another(labels, data):
    sources = [*FRAMES, *FILES]
    others = data.draw(st.permutations(sources))
    check(data.draw(tables(labels)), {one: [other] for one, other in zip(sources, others, strict=True)})


@pytest.mark.exhaustive
@pytest.mark.parametrize("labels", TASKS.values(), ids=TASKS)
@settings(max_examples=6)
@given(data=st.data())
def test_each_source_agrees_with_every_other(labels, data):
    sources = [*FRAMES, *FILES]
    check(data.draw(tables(labels)), dict.fromkeys(sources, sources))
