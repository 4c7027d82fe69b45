import json

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from kinlasso.datasets import make_gamtl
from studies.papers.__main__ import main
from studies.papers.study import Study


def run(folder, name, *options):
    main(["--quick", "--data", str(folder), "--out", str(folder), name, *options])
    return json.loads((folder / f"{name}.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)


def test_an_interrupted_study_resumes(tmp_path):
    study, calls = Study("squares", tmp_path, cache=tmp_path / "cache"), []

    def square(x):
        calls.append(x)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return x * x

    with pytest.raises(KeyboardInterrupt):
        study.each(square, [(1,), (2,), (3,)])
    assert study.each(square, [(1,), (2,), (3,)]) == [1, 4, 9]
    assert calls == [1, 2, 3, 3]


@pytest.mark.parametrize(("name", "needed"), [("imdb", "X.npz"), ("gamtl_table", "groups.csv")])
def test_a_study_without_its_data_is_skipped(tmp_path, capsys, name, needed):
    main(["--data", str(tmp_path), "--out", str(tmp_path), name])
    message = capsys.readouterr().err
    assert "skipped" in message
    assert needed in message
    assert not any(tmp_path.iterdir())


@pytest.mark.exhaustive
def test_ratio_maps_have_alpha2_down_and_alpha1_across(tmp_path):
    numbers = run(tmp_path, "ratios", "--alpha1-steps", "2")
    ((scarce, ample),) = numbers["pi=(0.1, 0.09, 0.09) sigma=0.01 trans-lasso"]["ratio"]
    assert 1 <= scarce < 1.2 < ample
    assert len(list(tmp_path.glob("*.png"))) == 6


@pytest.mark.full
def test_the_review_study_finds_that_like_genres_help(tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "imdb_genres"
    X = (rng.random((600, 60)) < 0.2).astype(np.int8)
    rows = {
        "task": np.tile(["Comedy", "Drama", "Horror"], 200),
        "y": X @ rng.standard_normal(60) + 0.3 * rng.standard_normal(600),
        "movie": np.arange(600) // 2,
        "split": np.repeat(["train", "test"], [240, 360]),
    }
    folder.mkdir()
    sparse.save_npz(folder / "X.npz", sparse.csr_array(X))
    pl.DataFrame(rows).write_csv(folder / "rows.csv.gz", compression="gzip")
    numbers = run(tmp_path, "imdb")
    assert numbers["Drama offset"]["kappa_delta"] == [1, 0]
    assert numbers["Drama offset"]["test_error"] < numbers["Drama separate"]["test_error"] / 2


@pytest.mark.full
def test_the_table_study_takes_any_table_with_overlapping_groups(tmp_path):
    data, folder = make_gamtl(10), tmp_path / "mine"
    X = data.X[:, :4]
    Y = X @ data.coef[4:7, :4].T + 0.1 * data.X[:, 4:7]
    folder.mkdir()
    table = pl.DataFrame(np.c_[Y, X], schema=["y_p", "y_q", "y_r", *"abcd"])
    table.write_csv(folder / "data.csv.gz", compression="gzip")
    pl.DataFrame({"feature": list("abbcd"), "group": list("gghhi")}).write_csv(folder / "groups.csv")
    numbers = run(tmp_path, "gamtl_table", "--dataset", "mine")
    assert (numbers["tasks"], sorted(numbers["busiest_groups"])) == (["p", "q", "r"], ["g", "h", "i"])
    assert max(numbers["gamtl"]["mse"]["mean"]) < 0.05
