"""The analyses gather a Dask frame once, so that no row gets another's outcome."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from kinlasso import TransferRegressor, compare, effects, evaluate, regularization_path, summarize


def test_a_frame_that_comes_in_another_order_each_time():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    table["y"] = 2 * table.a + 0.1 * rng.normal(size=200)
    model = TransferRegressor("pooled", cv=2).fit(table[["a", "b"]][:100], table.y[:100])
    lazy = dd.from_pandas(table[100:], npartitions=2).map_partitions(lambda part: part.sample(frac=1))
    X, y = lazy[["a", "b"]], lazy.y

    assert compare(X, y, strategies=["pooled"], cv=2).error["pooled"] < 0.05
    found = evaluate(model, X, y).table
    assert found["estimate"][found["measure"] == "mse"][0] < 0.05
    assert effects(model, X, y, cv=2).by_feature["estimate"][0] == pytest.approx(2, abs=0.05)
    assert np.ravel(regularization_path(X, y, [0.001]).coef)[0] == pytest.approx(2, abs=0.05)
    assert model.fit_summaries([summarize(X, y, "site")]).coef_[0, 0] == pytest.approx(2, abs=0.05)
