"""What a model's parts add to the overview that `fit` prints."""

from copy import copy
from dataclasses import dataclass

import numpy as np
import pytest

from kinlasso import TransferClassifier, TransferRegressor, compare, load
from kinlasso._cli.overview import overview
from kinlasso.plugin import Factors, Member, Members, Panels, Part, Scales, Section
from kinlasso_plugins.wrappers import Rescaled

RNG = np.random.default_rng(0)
X, TASK = RNG.normal(size=(80, 6)), np.repeat(["a", "b", "c\x1b[2J", "d"], 20)
Y = X[:, 0] + RNG.normal(size=80)


def panels(features, loss, chosen):
    return Panels(np.array(features), np.array(loss, float), np.zeros(len(loss)), chosen)


@pytest.fixture(scope="module")
def fitted():
    return TransferRegressor("offset", cv=2).fit(X, Y, TASK)


@pytest.fixture
def plain(fitted):
    return fitted._model


def test_the_overview_says_what_was_averaged_projected_and_rescaled(fitted, plain, tmp_path):
    members = Member("one", 0.625, 1.25), Member("two", 0.375, np.nan), Member("three", 0, np.nan, "Why.")
    scales = Scales({"a": Factors(1, 12.34), "c\x1b[2J": Factors(0.001, 1234.5)})
    changed = copy(fitted)
    changed._model = plain.with_parts(Members(members), panels([1, 4, 6], [2, 1.003, 1], 1), scales)
    changed.save(tmp_path / "model.kin")
    lines = overview(load(tmp_path / "model.kin")._model).splitlines()
    assert lines[3:10] == [
        "Averaged  one has a share of 62.5%, and alone a held-out loss of 1.25",
        "          two has a share of 37.5%",
        "          three was left out. Why.",
        "Features  4 of 6 input columns, at a held-out loss 0.3% above that of all 6",
        r"Rescaled  c\x1b[2J has 0.001 times the effects and 1,230 times the noise of a typical task",
        "          a has 12.3 times the noise of a typical task",
        "Note      These held-out losses are a little optimistic, since the same folds also tuned the model.",
    ]
    assert lines[:3] + lines[10:] == overview(plain).splitlines()


@pytest.mark.filterwarnings("ignore:.*other units")
def test_factors_follow_their_tasks_when_only_some_take_part():
    y = (Y + 3 * X[:, 1]) * np.where(TASK == "b", 100, 1)
    model = TransferRegressor(Rescaled("offset"), cv=2, target="d", sources=["b", "c\x1b[2J"]).fit(X, y, TASK)
    assert list(model.parts_[Scales].by_task) == ["b"]


@dataclass(frozen=True)
class Remark(Part):
    name = "test-remark"
    text: str

    def section(self):
        return Section("[bold]Remark", [self.text])


def test_a_plugins_part_adds_its_text(plain):
    text = overview(plain.with_parts(Remark("All is\x1b well.")))
    assert text == overview(plain) + "\n\n[bold]Remark\n  All is\\x1b well."


@pytest.mark.parametrize(
    ("found", "text"),
    [
        (
            panels([2, 5], [0.9, 1], 0),
            ", at a held-out loss 10.0% below that of the whole model, which uses 5",
        ),
        (panels([2, 6], [1.0001, 1], 0), ", at a held-out loss within 0.1% of that of all 6"),
        (panels([1, 2], [2, 1], 1), ": the whole model was kept"),
        (panels([2, 6], [1, 0], 0), ", where the whole model uses 6"),
    ],
)
def test_the_cost_of_a_projection(plain, found, text):
    words = " ".join(overview(plain.with_parts(found)).split())
    assert f"Features 2 of 6 input columns{text} Note" in words


def test_a_descriptor_beyond_the_panel_is_counted():
    rng, task = np.random.default_rng(0), np.arange(120) % 10
    X = np.c_[rng.normal(size=120), task]
    model = TransferRegressor(cv=2, terms="lines").fit(X, X @ [3, 1] + rng.normal(size=120), task)
    assert "1 of 2 input columns and 1 descriptor of the tasks" in overview(model._model)


def test_of_many_rescaled_tasks_the_most_unusual_are_named(plain):
    rescaling = {f"t{k}": Factors(1.0, 2.0**k) for k in range(1, 9)}
    text = overview(plain.with_parts(Scales(rescaling)))
    assert "Rescaled  t8 has 256 times" in text
    assert "t4 has 16 times the noise of a typical task\n          and 3 more tasks\n" in text
    assert "optimistic" not in text


@pytest.mark.parametrize(("event", "sign"), [("high", "+"), ("low", "-")])
def test_the_overview_and_the_comparison_describe_the_event(event, sign):
    y = np.where(Y > 0, "high", "low")
    printed = overview(TransferClassifier("pooled", event_value=event).fit(X, y, TASK)._model)
    assert f"Event     {event}:" in printed
    assert printed.count(f"{sign}x0") == 4
    comparison = compare(X, y, TASK, ["pooled"], cv=2, event_value=event)
    assert f"probabilities of {event!r}" in str(comparison)
    assert np.corrcoef(comparison.predictions["prediction"], y == event)[0, 1] > 0.3
