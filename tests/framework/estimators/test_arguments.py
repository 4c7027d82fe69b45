"""The constructor's arguments are checked at `fit`, and a mistake is named."""

import re
from types import MappingProxyType

import numpy as np
import pytest

from kinlasso import TransferRegressor
from kinlasso.plugin import InputError

X = np.random.default_rng(0).normal(size=(30, 3))
y = X[:, 0] + 0.1 * X[::-1, 1]


@pytest.mark.parametrize(
    ("name", "value", "wanted"),
    [
        ("relax", "False", "True or False"),
        ("one_se", 1, "True or False"),
        ("params", [("kappa", 1)], "a mapping such as {'kappa': 1}"),
        ("unknown_task", "pool", "'error' or 'pooled'"),
        ("scale_tasks", "yes", "'auto', True or False"),
        ("max_features", True, "a positive whole number or 'all'"),
        ("max_features", 2.5, "a positive whole number or 'all'"),
        ("forced", [True, False, True], "the names or the positions of features"),
        ("as_is", {"x0": True}, "True, or the names of columns"),
        ("weight_kind", "count", "'sampling' or 'counts'"),
        ("event_value", [1, 2], "one label"),
        ("tol", "1e-3", "a positive number"),
        ("tol", np.nan, "a positive number"),
        ("max_iter", 0, "a positive whole number"),
        ("n_jobs", 0, "a number of cores, or -1"),
    ],
)
def test_a_wrong_value_is_named_with_what_is_wanted(name, value, wanted):
    with pytest.raises(InputError, match=re.escape(f"{name} must be {wanted}, not {value!r}.")):
        TransferRegressor("separate", **{name: value}).fit(X, y)


def test_numpy_scalars_and_any_mapping_count_as_pythons_own():
    plain = {"relax": True, "max_iter": 500, "tol": 2**-10, "n_jobs": 1, "unknown_task": "pooled"}
    from_a_grid = {name: np.array(value)[()] for name, value in plain.items()}
    params = {"lambda_task": 0.01}
    expected = TransferRegressor("separate", params=params, **plain).fit(X, y)
    found = TransferRegressor("separate", params=MappingProxyType(params), **from_a_grid).fit(X, y)
    assert found.coef_.tolist() == expected.coef_.tolist()
