"""The rules for families. What a family says of its outcome must agree with its loss."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy import optimize, special

from kinlasso._analysis.new_rows import evaluate
from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._estimators import TransferClassifier, TransferRegressor, load
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.loss import stratum_derivatives, stratum_value
from kinlasso._interfaces.registry import registered, registry
from kinlasso._interfaces.traits import traits
from kinlasso.testing._cases import in_domain
from kinlasso.testing._loss import check_loss
from kinlasso.testing._rules import agree, at_most, require, verify

_N_ROWS, _N_CLASSES = 160, 3
_NUDGE = 1e-4


class _Rows(NamedTuple):
    """Two tasks whose outcomes rise with `signal`, in the form that `fit` takes."""

    X: Floats
    y: Floats
    task: Ints
    weight: Floats
    signal: Floats

    def take(self, rows: Ints) -> "_Rows":
        return _Rows(self.X[rows], self.y[rows], self.task[rows], self.weight[rows], self.signal[rows])


def check_family(family: Family, *, examples: int = 2) -> None:
    """Check that a family's predictions, likelihood, measures and recalibration agree with its loss.

    A family may refuse `effects`, `evaluate` and `recalibrate` with an `InputError`. A loss that is not
    registered by itself gets `check_loss` too.
    """
    require(isinstance(family, Family), f"{family!r} is not an instance of a Family.")
    if type(family.loss) not in map(type, registered("loss").values()):
        check_loss(family.loss, examples=10 * examples)
    wanted = "binary" if family.outcome == "proportion" else family.outcome
    found = traits(family.loss).outcome
    require(wanted == found, f"The family's outcome is {family.outcome!r}, but its loss's is {found!r}.")
    rules = _learns, _heeds_weights_and_offsets, _shifts_change_nothing, _contrasts_agree, _likelihood_agrees
    judging = _measures_prefer_the_truth, _recalibration_keeps_a_right_model
    verify(*rules, *judging, examples=examples, family=family, seed=st.integers(0, 7))


def _learns(family: Family, seed: int) -> None:
    """A model's predictions rise with a strong signal, and are the same once it is saved and loaded."""
    sample = _draw(family, seed)
    model = _fitted(family, sample)
    found = _predictions(model, sample)
    for task in 0, 1:
        correlation = np.corrcoef(found[sample.task == task], sample.signal[sample.task == task])[0, 1]
        require(correlation > 0.7, f"their correlation with the signal is {correlation:.2g}.")
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.kin")
        require(agree(_predictions(load(path), sample), found), "the loaded model predicts otherwise.")


def _heeds_weights_and_offsets(family: Family, seed: int) -> None:
    """A row is the same as two copies of half its weight, and intercepts or baselines absorb an offset."""
    sample = _draw(family, seed)
    expected = _predictions(_fitted(family, sample), sample)
    copies, offset = np.where(sample.signal > 0, 2, 1), np.where(sample.task, 2.0, 1.0)
    halves = sample._replace(weight=sample.weight / copies).take(np.arange(_N_ROWS).repeat(copies))
    found = _predictions(_fitted(family, halves), sample)
    require(agree(found, expected, 0.02), "with the copies it predicts otherwise.")
    if family.n_outputs(_N_CLASSES) == 1:
        found = _predictions(_fitted(family, sample, offset), sample, offset)
        require(agree(found, expected, 0.02), "with a constant offset in each task it predicts otherwise.")


def _shifts_change_nothing(family: Family, seed: int) -> None:
    """fix_shifts returns the same model, whose loss is as it was."""
    X, y, weight, eta = _stratum(family, seed)
    before = np.random.default_rng(seed).normal(size=(len(eta), X.shape[1])) / 4, np.full(len(eta), 0.5)
    after = family.fix_shifts(
        before[0].copy(), before[1].copy(), registry().resolve("penalty", "l1"), np.arange(1)
    )
    old, new = (
        stratum_value(family.loss, y, coef @ X.T + shift[:, None], weight) for coef, shift in (before, after)
    )
    require(agree(old, new), f"the loss changes from {old:.7g} to {new:.7g}.")


def _contrasts_agree(family: Family, seed: int) -> None:
    """The loss does not rise along any change e of the linear predictor that has contrasts·e ≥ 0."""
    _, y, weight, eta = _stratum(family, seed)
    if (contrasts := family.contrasts(y, np.array([0, len(y)]))) is None:
        return
    here = stratum_value(family.loss, y, eta, weight)
    for way in np.r_[np.eye(eta.size), -np.eye(eta.size)]:
        if (contrasts[:, : eta.size] @ way >= 0).all():
            there = stratum_value(family.loss, y, eta + 5 * way.reshape(eta.shape), weight)
            require(at_most(there, here, 1e-7), f"it rises along {way.tolist()}, for y = {y.tolist()}.")


def _likelihood_agrees(family: Family, seed: int) -> None:
    """The likelihood's residual is minus the loss's gradient at the best intercept, and H is its slope."""
    X, y, weight, eta = _stratum(family, seed)
    offset, way = X[:, 2] / 4, X[:, :1]
    family = family.with_params(dict.fromkeys(family.unknown_fields, 0.5))  # Both must have the same value.
    try:
        likelihood = family.likelihood(y, weight, offset, counts=True)
    except InputError:
        return
    shift = 0.0
    if not family.has_baseline:
        shift = optimize.minimize_scalar(lambda c: stratum_value(family.loss, y, eta + offset + c, weight)).x
    gradient, curvature = np.empty((2, *eta.shape))
    stratum_derivatives(family.loss, y, eta + offset + shift, weight, gradient, curvature)
    here = likelihood.around(eta[0])
    # The tolerance admits an approximation, as of Efron's rule for a row that stands for several events.
    require(agree(here.residual, -gradient[0], 0.01), f"it is {here.residual[:3]}…, not {-gradient[0, :3]}….")
    if likelihood.has_expected_information:
        return
    below, above = (likelihood.around(eta[0] + step * way[:, 0]).residual for step in (-_NUDGE, _NUDGE))
    slope, found = (below - above) / (2 * _NUDGE), here.information(way)[:, 0]
    require(agree(found, slope, 1e-4), f"its information gives {found[:3]}…, not {slope[:3]}….")


def _measures_prefer_the_truth(family: Family, seed: int) -> None:
    """A model can be evaluated on new rows, where it scores better than with the features' signs reversed."""
    model, new = _fitted(family, _draw(family, seed)), _draw(family, seed + 100)
    with suppress(InputError):
        table = evaluate(model, new.X, new.y, new.task, sample_weight=new.weight).table
        require(np.isfinite(table["estimate"][0]), f"its {table['measure'][0]} is {table['estimate'][0]}.")
        right, wrong = (model.score(X, new.y, new.weight, new.task) for X in (new.X, -new.X))
        require(right > wrong, f"it scores {right:.3g}, and {wrong:.3g} with the signs reversed.")


def _recalibration_keeps_a_right_model(family: Family, seed: int) -> None:
    """Recalibrating a model that was hardly penalised on its own rows changes its predictions little."""
    model = _fitted(family, sample := _draw(family, seed))
    before = _predictions(model, sample)
    with suppress(InputError):
        adapted = model.recalibrate(sample.X, sample.y, sample.task, sample_weight=sample.weight)
        moved = np.mean(abs(_predictions(adapted, sample) - before)) / before.std()
        require(moved < 0.1, f"they move by {moved:.2g} of their standard deviation.")


def _draw(family: Family, seed: int) -> _Rows:
    generator = np.random.default_rng(seed)
    X, task = generator.normal(size=(_N_ROWS, 3)), np.arange(_N_ROWS) % 2
    signal = X @ [1.2, -0.8, 0] + task - 0.5
    latent = 2 * signal + generator.logistic(size=_N_ROWS)
    ranks = np.digitize(latent, [-1, 1]).astype(float)
    time = np.ceil(20 * generator.exponential(np.exp(-signal)))  # Some times tie.
    y = {
        "real": latent,
        "count": generator.poisson(np.exp(1 + signal / 2)).astype(float),
        "binary": (latent > 0).astype(float),
        "proportion": generator.binomial(4, special.expit(signal)) / 4,
        "classes": ranks,
        "ordered": ranks,
        "survival": np.c_[time, generator.random(_N_ROWS) < 0.8],
    }[family.outcome]
    return _Rows(X, in_domain(y, family.loss), task, generator.choice([4.0, 8.0], _N_ROWS), signal)


def _stratum(family: Family, seed: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Return X, y, the weights and a linear predictor of a few rows, as a loss takes them."""
    X, y, _, weight, _ = _draw(family, seed).take(np.arange(24))
    classes = 0 if not family.has_classes else 2 if family.outcome == "binary" else _N_CLASSES
    y = family.for_loss(y.reshape(len(y), -1), classes)
    order = np.argsort(y[:, 0], kind="stable")
    eta = np.random.default_rng(seed).normal(size=(family.n_outputs(classes), len(y))) / 2
    return X[order], y[order], weight[order] / 4, eta


def _fitted(family: Family, sample: _Rows, offset: Floats | None = None) -> Any:
    estimator = TransferClassifier if family.has_classes else TransferRegressor
    model = estimator("separate", family=family, params={"lambda_task": 1e-3}, as_is=True)
    return model.fit(sample.X, sample.y, sample.task, sample_weight=sample.weight, offset=offset)


def _predictions(model: Any, sample: _Rows, offset: Floats | None = None) -> Floats:
    """Return the mean of y, the mean place among the classes, or the risk of an event by the median time."""
    if isinstance(model, TransferClassifier):
        return model.predict_proba(sample.X, sample.task, offset) @ np.arange(len(model.classes_))
    if hasattr(model, "event_times_"):
        survival = model.predict_survival(sample.X, [np.median(sample.y[:, 0])], sample.task, offset)
        return np.asarray(1 - survival[:, 0])
    return np.asarray(model.predict(sample.X, sample.task, offset))
