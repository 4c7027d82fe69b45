import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from kinlasso._errors import DataWarning, InputError
from kinlasso._input.frames import take_column, take_rows
from kinlasso._input.learning import learn_schema
from kinlasso._input.values import as_array

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame(request):
    return request.param


def encode(X, weight=None):
    return learn_schema(X, weight).encode(X)[0]


def test_text_is_one_hot_and_booleans_are_numbers(frame):
    X = frame({"age": [1, 2, 3, 4], "sex": ["m", "f", " f ", "m"], "ill": [True, False, True, True]})
    schema = learn_schema(X)
    assert schema.names == ("age", "sex=f", "sex=m", "ill")
    assert schema.origins.tolist() == [0, 1, 1, 2]
    assert_array_equal(schema.encode(X)[0], [[1, 0, 1, 1], [2, 1, 0, 0], [3, 1, 0, 1], [4, 0, 1, 1]])


def test_holes_get_the_weighted_mean_of_the_training_rows(frame):
    X = frame({"a": [1.0, 5.0, None, 99.0], "b": ["u", "v", "NA", "dropped"]})
    schema = learn_schema(X, np.array([3.0, 1, 1, 0]))
    with pytest.warns(DataWarning, match="Filled 3 empty cells.*2 in 'b', 1 in 'a'"):
        encoded = schema.encode(frame({"a": [None, 7.0], "b": [None, ""]}))[0]
    assert_allclose(encoded, [[2, 0.75, 0.25], [7, 0.75, 0.25]])


def test_a_constant_column_stays_constant_when_filled(frame):
    with pytest.warns(DataWarning):
        assert np.ptp(encode(frame({"a": [None, 0.1, 0.1, 0.1]}))) == 0


def test_a_new_level_is_the_average_level(frame):
    schema = learn_schema(frame({"c": ["u", "u", "u", "v"]}))
    with pytest.warns(DataWarning, match="'c' has levels not seen.*'w'"):
        assert_allclose(schema.encode(frame({"c": ["w", "v"]}))[0], [[0.75, 0.25], [0, 1]])


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([datetime.datetime(2020, 1, 1 + i % 2) for i in range(20)], "dates"),
        (["2020-01-01", "2020-01-02"] * 10, "dates"),
        (["", "NA"] * 10, "empty"),
    ],
)
def test_a_column_left_out_is_announced_and_not_needed_later(frame, values, reason):
    with pytest.warns(DataWarning, match=f"Left out column 'c'.*{reason}"):
        schema = learn_schema(frame({"c": values, "x": range(20)}))
    assert schema.origins.tolist() == [1]
    assert schema.encode(frame({"x": [3]}))[0].tolist() == [[3]]


def test_a_stray_word_is_named_at_fit_and_at_predict(frame):
    stray = frame({"dose": ["1.5", "2", "high", "4"]})
    with pytest.raises(InputError, match=r"'dose'.*row 2.*'high'"):
        learn_schema(stray)
    with pytest.raises(InputError, match=r"'dose'.*row 2.*'high'"):
        learn_schema(frame({"dose": [1.0, 2.0]})).encode(stray)[0]


def test_categories_may_be_numbers():
    schema = learn_schema(pd.DataFrame({"c": pd.Categorical([1, 2, 2, 1])}))
    assert schema.encode(pd.DataFrame({"c": [2.0, 1.0]}))[0].tolist() == [[0, 1], [1, 0]]


def test_nullable_and_mixed_pandas_columns():
    X = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": [True, None, False], "c": [1, "2", 3.5]})
    with pytest.warns(DataWarning):
        assert_array_equal(encode(X), [[1, 1, 1], [2, 0.5, 2], [3, 0, 3.5]])


def test_columns_are_matched_by_name(frame):
    schema = learn_schema(frame({"age": [1, 2], "dose": [3, 4]}))
    assert schema.encode(frame({"extra": ["u"], "dose": [5], "age": [6]}))[0].tolist() == [[6, 5]]
    with pytest.raises(InputError, match=r"missing: 'dose'.*nearest is 'Dose'"):
        schema.encode(frame({"age": [1], "Dose": [2]}))[0]


def test_duplicate_names_are_refused():
    with pytest.raises(InputError, match="2 columns are named 'a'"):
        learn_schema(pd.DataFrame([[1, 2]], columns=["a", "a"]))


@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, scipy.sparse.csc_matrix])
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_an_array_must_be_finite(kind, bad, word):
    X = np.zeros((5, 3))
    X[3, 1] = X[4, 0] = bad
    with pytest.raises(InputError, match=f"{word} in column 'x1', first in row 3"):
        encode(kind(X))


def test_infinity_in_a_frame_is_not_a_hole(frame):
    with pytest.raises(InputError, match="infinity in column 'a', first in row 1"):
        encode(frame({"a": [1.0, np.inf]}))


def test_arrays_are_copied_only_when_they_must_be():
    X = np.arange(12.0).reshape(3, 4)
    assert np.shares_memory(encode(X), X)
    assert np.shares_memory(encode(X.T), X)
    assert encode(X[:, ::2]).flags.c_contiguous
    assert encode(X > 3).dtype == np.float64


def test_sparse_input_becomes_canonical_without_changing_the_callers():
    X = scipy.sparse.csr_matrix(([1.0, 2, 3], [1, 0, 1], [0, 3]), shape=(1, 2))
    encoded = encode(X)
    assert isinstance(encoded, scipy.sparse.csr_array)
    assert (encoded.indices.tolist(), encoded.data.tolist()) == ([0, 1], [2, 4])
    assert (X.indices.tolist(), X.data.tolist()) == ([1, 0, 1], [1, 2, 3])


def test_limits_are_checked_before_allocating(frame):
    with pytest.raises(InputError, match="limit is 5,000,000"):
        learn_schema(scipy.sparse.coo_array((2, 10**12)))
    with pytest.raises(InputError, match="'c' has 10,001 levels"):
        learn_schema(frame({"c": [f"level {i}" for i in range(10_001)] * 2}))


def test_take_column_and_rows_of_a_frame(frame):
    X = frame({"site": ["NA", None, "007"], "x": [1, 2, 3]})
    rest, values = take_column(X, "site")
    assert (list(rest.columns), as_array(values).tolist()) == (["x"], ["NA", None, "007"])
    assert take_rows(rest, [2, 0])["x"].to_list() == [3, 1]
    with pytest.raises(InputError, match="nearest is 'site'"):
        take_column(X, "sight")


@pytest.mark.parametrize("kind", [list, np.array, scipy.sparse.coo_array])
def test_take_column_and_rows_of_an_array(kind):
    rest, values = take_column(take_rows(kind([[1, 2, 3], [4, 5, 6]]), [1]), -2)
    assert (values.tolist(), rest.shape, rest.sum()) == ([5], (1, 2), 10)
