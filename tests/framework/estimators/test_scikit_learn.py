import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from kinlasso import TransferClassifier, TransferRegressor
from samples import related


@pytest.mark.parametrize(
    "kind", [TransferRegressor, pytest.param(TransferClassifier, marks=pytest.mark.full)]
)
def test_the_estimator_checks(kind):
    results = check_estimator(kind(), on_fail=None, on_skip=None)
    assert {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"} == {}


def test_a_pipeline_carries_the_task_in_a_column():
    X, y, task = related()
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(site=np.array(["p", "q", "r"])[task])
    scale = make_column_transformer(
        (StandardScaler(), list("abcdefgh")), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scale.set_output(transform="pandas"), TransferRegressor(task_column="site"))
    folds = KFold(3, shuffle=True, random_state=0)
    predicted = cross_val_predict(pipeline, frame, y, cv=folds)
    for train, test in folds.split(X):
        direct = TransferRegressor().fit(X[train], y[train], task[train])
        np.testing.assert_allclose(predicted[test], direct.predict(X[test], task[test]), atol=1e-4)


def test_pickle_and_clone():
    X, y, task = related()
    model = TransferRegressor("offset", params={"kappa": {0: 0.5}}).fit(X, y, task)
    assert model.params_["kappa"][0] == 0.5
    for copy in (pickle.loads(pickle.dumps(model)), clone(model).fit(X, y, task)):
        assert np.array_equal(copy.predict(X, task), model.predict(X, task))
