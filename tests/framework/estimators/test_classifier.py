"""Class weights, and the logarithms of probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from kinlasso import TransferClassifier, compare, load
from kinlasso.plugin import InputError
from samples import related


def fixed(lam=0.05, **settings):
    return TransferClassifier("separate", params={"lambda_task": lam}, **settings)


@pytest.mark.parametrize("family", ["logistic", "multinomial"])
def test_log_probabilities_are_exact_in_the_tails(family):
    X, y, task = related(family)
    model = fixed().fit(X, y, task)
    assert_allclose(model.predict_log_proba(X, task), np.log(model.predict_proba(X, task)), atol=1e-12)
    far, eta = model.predict_log_proba(1e6 * X, task), model.decision_function(1e6 * X, task)
    eta = eta if eta.ndim == 2 else np.c_[0 * eta, eta]
    assert_allclose(far, eta - eta.max(axis=1, keepdims=True), atol=1e-9)


@pytest.mark.parametrize(
    ("family", "class_weight"),
    [("logistic", "balanced"), ("logistic", {"ill": 3}), ("multinomial", {"mid": 2.5})],
)
def test_class_weights_are_those_of_scikit_learn(family, class_weight):
    X, y, _ = related(family, features=4)
    weight = 1 + np.arange(len(y)) % 3
    ours = fixed(1e-9, class_weight=class_weight, tol=1e-10).fit(X, y, sample_weight=weight)
    theirs = LogisticRegression(C=1e12, class_weight=class_weight, tol=1e-10, max_iter=1000)
    theirs.fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_class_weights_add_no_rows():
    X, y, task = related("logistic")
    linear = {"strategy": "hierarchical", "terms": "lines"}
    weighted = TransferClassifier(**linear, class_weight={"ill": 300, "well": 100}).fit(X, y, task)
    # Sample weights that are not whole numbers are rescaled to mean 1, and whole ones repeat rows.
    same, repeated = (
        TransferClassifier(**linear).fit(X, y, task, np.where(y == "ill", 3, 1) * unit).coef_
        for unit in (0.1, 100)
    )
    assert_allclose(weighted.coef_, same, atol=1e-6)
    assert abs(weighted.coef_ - repeated).max() > 0.1


def test_a_file_keeps_the_class_weights_and_compare_takes_them(tmp_path):
    X, y, task = related("logistic")
    y = (y == "ill").astype(int)
    fixed(class_weight={1: 4}).fit(X, y, task).save(tmp_path / "model.kin")
    assert load(tmp_path / "model.kin").class_weight == {1: 4}
    settings = {"strategies": ["separate"], "params": {"lambda_task": 0.05}}
    expected = compare(X, y, task, sample_weight=(1 + 3 * y) / 10, **settings).error
    assert compare(X, y, task, class_weight={1: 4}, **settings).error == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("even", "'balanced' or a mapping"),
        ([1, 2], "'balanced' or a mapping"),
        ({"Ill": 2}, "names the class 'Ill', but y has 'ill', 'well'"),
        *(({"ill": wrong}, "positive number for the class 'ill'") for wrong in (0, -1, np.nan, np.inf, "2")),
    ],
)
def test_wrong_class_weights(class_weight, message):
    with pytest.raises(InputError, match=message):
        fixed(class_weight=class_weight).fit(*related("logistic"))


def test_a_fold_may_lack_a_class_if_all_the_others_are_named():
    model = fixed(class_weight={"ill": 1, "well": 1, "dead": 9}).fit(*related("logistic"))
    assert_allclose(model.coef_, fixed().fit(*related("logistic")).coef_)


def test_the_threshold_in_a_table_of_two_ordered_classes_names_the_event_last():
    X, y = np.arange(30.0)[:, None] - 9, np.arange(30) % 7 + np.arange(30) > 20
    settings = {"family": "ordinal", "event_value": 0, "params": {"lambda_task": 0.05}}
    model = TransferClassifier("separate", **settings).fit(X, y.astype(int))
    table = model.coef_table()
    assert table["feature"][0] == "(threshold 1|0)"
    assert_allclose(1 / (1 + np.exp(-table["coefficient"][0])), model.predict_proba([[0]])[0, 1])
