import gzip
import json
import shutil

import numpy as np
import polars as pl
import pytest

from kinlasso import compare
from samples import related
from studies.real_sets.__main__ import main
from studies.real_sets.methods import measure
from studies.real_sets.sets import ORDINARY, Rows, read
from studies.real_sets.tables import tables

FAMILIES = ["gaussian", "logistic", "poisson", "cox"]
NEEDS_R = [
    pytest.mark.exhaustive,
    pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed"),
]


def sample(family, **settings):
    X, y, task = related(family, **settings)
    return Rows(family, pl.DataFrame(X), (y == "ill" if family == "logistic" else y).astype(float), task)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_error_is_that_of_compare(family):
    rows = sample(family)
    expected = compare(rows.X, rows.y, rows.task, ["pooled"], cv=rows.splits(2), family=family)
    assert measure("pooled", rows, 2)["error"] == pytest.approx(expected.error["pooled"], rel=1e-4)


def test_the_error_of_several_outcomes_is_that_of_compare(tmp_path):
    X, y, _ = related()
    table = pl.DataFrame(X).with_columns(y_a=y, y_b=100 * (y + X[:, 0]))
    (tmp_path / "hiv_nrti").mkdir()
    (tmp_path / "hiv_nrti" / "data.csv.gz").write_bytes(gzip.compress(table.write_csv().encode()))
    rows = read("hiv_nrti", tmp_path)
    expected = compare(X, table.select("y_a", "y_b"), strategies=["separate"], cv=rows.splits(2))
    assert measure("separate", rows, 2)["error"] == pytest.approx(expected.error["separate"], rel=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("method", "twin"),
    [
        ("mixed", "pooled"),
        pytest.param("glmnet-pooled", "pooled", marks=NEEDS_R),
        pytest.param("glmnet-separate", "separate", marks=NEEDS_R),
    ],
)
def test_with_many_rows_a_linear_baseline_agrees_with_its_twin(method, twin, family):
    rows = sample(family, sizes=(300, 400, 300))
    assert measure(method, rows, 1)["error"] == pytest.approx(measure(twin, rows, 1)["error"], rel=0.03)


@pytest.mark.full
def test_the_mixed_model_takes_large_counts():
    rows = sample("poisson", sizes=(300, 400, 300))
    rows = Rows("poisson", rows.X, 500 * rows.y, rows.task)
    assert measure("mixed", rows, 1)["error"] == pytest.approx(measure("ridge", rows, 1)["error"], rel=0.03)


def test_a_text_column_counts_once():
    rows = sample("gaussian")
    X = rows.X.with_columns(kind=pl.Series(np.resize(["a", "b", "c"], len(rows.y))))
    assert measure("ridge", Rows("gaussian", X, rows.y, rows.task), 1)["columns"] == 9


def test_a_method_that_cannot_fit_says_why():
    assert "80 features for 65" in measure("mixed", sample("gaussian", features=80))["reason"]
    assert "Cox" in measure("boosting", sample("cox"))["reason"]


def test_a_run_keeps_other_results_and_skips_what_is_absent(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    path = tmp_path / "accuracy.json"
    path.write_text('{"demo": {"ridge": {"error": 1}}}')
    choice = ["--sets", "demo", "heart", "--methods", "pooled", "glmnet-pooled"]
    main([str(tmp_path), "--results", str(path), *choice])
    assert list(json.loads(path.read_text())["demo"]) == ["pooled", "ridge"]
    messages = capsys.readouterr().err
    assert "Skipped glmnet-pooled: R is not installed" in messages
    assert "Skipped heart" in messages


def test_the_tables_give_errors_over_that_of_auto():
    results = {name: {"auto": {"error": 2, "columns": 7}, "ebm": {"error": 2}} for name in ORDINARY}
    results["loan_state"] |= {"ebm": {"error": 2 * 2**10}, "mgcv": {"reason": "too wide"}}
    text = tables(results)
    assert "| loan_state | 2.000 | 7 | – | – | 1024.000 | – |" in text
    assert text.endswith("| geometric mean |  |  | – | – | 2.000 | – |")
