"""The estimator in a model file."""

import os

from kinlasso._errors import InputError
from kinlasso._estimators.classifier import TransferClassifier
from kinlasso._estimators.regressor import TransferRegressor
from kinlasso._interfaces.findings import Lent
from kinlasso._model.file import read
from kinlasso._model.pretrained import Loan


def load(path: str | os.PathLike[str]) -> TransferRegressor | TransferClassifier:
    """Read a model that `save` wrote.

    Reading runs no code from the file, and needs none of the plugins that the model was fitted with. A model
    that the command line made finds its task and its offset in a data frame, under their names at fit.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    TransferRegressor or TransferClassifier
        The fitted estimator. Its `study_` is None.

    Examples
    --------
    >>> from kinlasso import TransferRegressor, load
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> TransferRegressor("pooled").fit(data.X, data.y, task=data.task).save("model.kin")
    >>> load("model.kin").coef_.shape
    (2, 50)
    """
    model, stored = read(path)
    kind = TransferClassifier if model.classes else TransferRegressor
    try:
        estimator = kind(**stored["arguments"])
        if (lent := model.parts.get(Lent)) and lent.coef[:, model.schema.is_shaped].any():
            estimator.pretrained = Loan(estimator.pretrained, model.schema)
        estimator._task_position = stored.get("task_position")
        return estimator._adopt(model, None, stored["columns"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its settings cannot be read ({error!r}).") from error
