"""Families from plugins: a subclass, a loss alone, and a model whose plugin is gone."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kinlasso import TransferRegressor, evaluate, load
from kinlasso._interfaces.registry import registry
from kinlasso.plugin import InputError, add_plugin, declare, hookimpl, registered
from kinlasso_plugins import families, losses
from samples import related

X, y, task = related(sizes=(40, 40), features=5)


class Percentages(families.Proportions):
    def read(self, columns, new_rows):
        return np.column_stack([column.numbers() / 100 for column in columns])[:, :, None]


class Mine:
    @hookimpl
    def register_families(self, register):
        register("percent", Percentages(losses.Logistic()))

    @hookimpl
    def register_losses(self, register):
        register("poisson", losses.Tweedie(1.2))


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.setattr(registry(), "_added", {})
    add_plugin(Mine)


def pooled(family):
    return TransferRegressor("pooled", family=family)


@pytest.mark.parametrize("name", registered("family"))
def test_a_family_knows_its_name(name):
    assert registered("family")[name].stored.name == name


def test_a_family_reads_y_in_its_own_way(installed):
    shares = 1 / (1 + np.exp(-y))
    expected = pooled("binomial").fit(X, shares, task=task).coef_
    for family in "percent", Percentages(losses.Logistic()):
        assert_allclose(pooled(family).fit(X, 100 * shares, task=task).coef_, expected, atol=1e-6)


def test_no_other_family_reads_y_for_one_with_its_own_way(tmp_path):
    percent = 1 / (1 + np.exp(-y))  # These would pass for proportions.
    model = pooled(Percentages(losses.Logistic())).fit(X[::2], percent[::2], task=task[::2])
    new = X[1::2], percent[1::2]
    assert evaluate(model, *new, task[1::2]).table["estimate"][0] < 0.1
    assert model.score(*new, task=task[1::2]) > 0
    model.save(tmp_path / "model.kin")
    loaded = load(tmp_path / "model.kin")
    assert_allclose(loaded.predict(X, task=task), model.predict(X, task=task))
    with pytest.raises(InputError, match="'Percentages' reads y in its own way"):
        evaluate(loaded, *new, task[1::2])


def test_a_packages_loss_shadows_a_built_in_family(installed):
    amounts = np.exp(y / 3)
    expected = pooled(losses.Tweedie(1.2)).fit(X, amounts, task=task)
    assert_allclose(pooled("poisson").fit(X, amounts, task=task).coef_, expected.coef_)


def test_a_family_that_shadows_a_built_in_does_not_read_y_for_a_loss_alone(installed):
    class Doubled(families.Real):
        def read(self, columns, new_rows):
            return 2 * super().read(columns, new_rows)

    class Shadow:
        @hookimpl
        def register_families(self, register):
            register("gaussian", Doubled(losses.Squared()))

    expected = pooled("gaussian").fit(X, y, task=task).coef_
    add_plugin(Shadow)
    assert_allclose(pooled(losses.Squared()).fit(X, y, task=task).coef_, expected)
    assert_allclose(pooled("gaussian").fit(X, y, task=task).coef_, 2 * expected, atol=1e-3)


def test_a_model_is_evaluated_by_its_own_error_without_its_plugin(tmp_path, monkeypatch):
    amounts = np.exp(y / 3)
    model = pooled(losses.Tweedie(1.2)).fit(X[::2], amounts[::2], task=task[::2])
    model.save(tmp_path / "model.kin")
    expected = evaluate(model, X[1::2], amounts[1::2], task[1::2]).table["estimate"]
    others = {key: entry for key, entry in registry()._built_in.items() if entry.name != "tweedie"}
    monkeypatch.setattr(registry(), "_built_in", others)
    found = evaluate(load(tmp_path / "model.kin"), X[1::2], amounts[1::2], task[1::2]).table["estimate"]
    assert_allclose(found, expected)


@declare(outcome="rank")
class Ranks(NamedTuple):
    pass


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("poison", "No family is called 'poison'. The nearest is 'poisson'"),
        (losses.Huber, r"Did you mean Huber\(\)"),
        (3, "neither a family, a loss nor the name of one"),
        (Ranks(), "No installed family takes the outcome 'rank'"),
    ],
)
def test_what_is_no_family_is_refused(family, message):
    with pytest.raises(InputError, match=message):
        pooled(family).fit(X, y)
