"""What a weight counts, which label is the event, and which level is the reference."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from kinlasso import TransferClassifier, TransferRegressor, load
from kinlasso._cli import app
from kinlasso.plugin import InputError

FIXED = {"strategy": "pooled", "params": {"lambda_pool": 0.02}}
FIT = "--task site --strategy pooled --set lambda_pool=0.02 -o m.kin"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=120), "z": rng.normal(size=120), "site": ["n", "s"] * 60})
    frame["days"], frame["died"] = rng.exponential(np.exp(-frame.x)), (rng.random(120) < 0.7).astype(int)
    return frame.assign(w=rng.integers(500, 30_000, 120), y=frame.x + rng.normal(size=120))


def run(command, code=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def test_whole_weights_of_a_table_are_sampling_weights_unless_they_are_said_to_count(table):
    def coef(X, weight, **settings):
        return TransferRegressor(**settings).fit(X, table.y, table.site, weight).coef_

    X = table[["x", "z"]]
    assert coef(X, table.w) == pytest.approx(coef(X, table.w / table.w.mean()))
    assert coef(X.to_numpy(), table.w, weight_kind="sampling") == pytest.approx(coef(X, table.w))
    assert coef(X, table.w, weight_kind="counts") == pytest.approx(coef(X.to_numpy(), table.w))
    assert coef(X, table.w, weight_kind="counts") != pytest.approx(coef(X, table.w))
    with pytest.raises(InputError, match="weight_kind must be"):
        coef(X, table.w, weight_kind="frequency")


def test_an_event_column_named_censored_is_refused_until_its_value_is_named(table):
    X, y = table[["x", "z"]], table[["days"]].assign(censored=1 - table.died)
    expected = TransferRegressor(family="cox", **FIXED).fit(X, table[["days", "died"]], table.site)
    with pytest.raises(InputError, match="event_value=0 or event_value=1"):
        TransferRegressor(family="cox", **FIXED).fit(X, y, table.site)
    TransferRegressor(family="cox", event_value=0, **FIXED).fit(X, y, table.site).save("p.kin")
    assert_allclose(load("p.kin").coef_, expected.coef_)
    score = expected.score(X, table[["days", "died"]], task=table.site)
    assert load("p.kin").score(X, y, task=table.site) == score

    X.join(y).join(table.site).to_csv("t.csv", index=False)
    assert "--event-value 0 or --event-value 1" in run(f"fit t.csv --y days --event censored {FIT}", 2).stderr
    run(f"fit t.csv --y days --event censored --event-value 0 {FIT}")
    assert_allclose(load("m.kin").coef_, expected.coef_)
    assert load("m.kin").score(X, y, task=table.site) == score
    X[:60].join(y).assign(x=X.x + 0.3 * X.z, site="n").to_csv("new.csv", index=False)
    by_python = run("evaluate p.kin new.csv --y days --event censored --task site --csv").stdout
    assert by_python == run("evaluate m.kin new.csv --csv").stdout


def test_new_rows_need_no_event_but_must_be_coded_alike(table):
    table = table[["x", "z", "site", "days"]].assign(status=np.where(table.died, "dead", "alive"))
    table.to_csv("t.csv", index=False)
    run(f"fit t.csv --y days --event status --event-value dead {FIT}")
    table[:20].assign(status=["alive", "lost"] * 10, site="w").to_csv("new.csv", index=False)
    assert "0 events" in run("recalibrate m.kin new.csv --event-value dead -o r.kin").stderr
    for codes in [0, 1], ["living", "deceased"]:
        table[:20].assign(status=codes * 10, site="w").to_csv("new.csv", index=False)
        assert "'dead' is not in" in run("recalibrate m.kin new.csv -o r.kin", 2).stderr


def test_survival_data_is_refused_under_another_family(table):
    with pytest.raises(InputError, match=r"cox.*as_is"):
        TransferRegressor(**FIXED).fit(table[["x", "died"]], table.days)
    assert TransferRegressor(as_is="died", **FIXED).fit(table[["x", "died"]], table.days).coef_[0, 0] < 0


@pytest.mark.parametrize(
    ("labels", "order", "chosen", "event"),
    [
        (("case", "control"), None, None, "case"),
        (("case", "control"), None, "control", "control"),
        (("responder", "non-responder"), None, None, "responder"),
        (("high", "low"), ["low", "high"], None, "high"),
        (("high", "low"), None, None, "low"),
    ],
)
def test_the_event_is_chosen_and_the_classes_stay_sorted(table, labels, order, chosen, event):
    plain = pd.Series(np.where(table.y > 0, *labels))
    y = plain.astype(pd.CategoricalDtype(order, ordered=True)) if order else plain
    model = TransferClassifier(event_value=chosen, **FIXED).fit(table[["x", "z"]], y)
    assert set(model.coef_table()["class"]) == {event}
    assert model.classes_.tolist() == sorted(labels)
    assert (model.coef_[0, 0] > 0) == (labels[0] > labels[1])
    assert (model.coef_table()["coefficient"][1] > 0) == (event == labels[0])


def test_a_declared_order_sets_the_reference_in_frames_and_files(table):
    order, codes = ["placebo", "low", "high"], np.arange(120) % 3
    frame = table[["x", "site"]].assign(arm=pd.Categorical.from_codes(codes, order, ordered=True))
    expected = ["x", *(f"arm={level}" for level in order)]
    enum = pl.DataFrame({"x": table.x.to_numpy(), "arm": pl.Series(list(frame.arm), dtype=pl.Enum(order))})
    for X in frame[["x", "arm"]], enum:
        assert TransferRegressor(**FIXED).fit(X, table.y).coef_names_.tolist() == expected

    died = pd.Categorical.from_codes((table.y > 0) * 1, ["Lived", "Died"], ordered=True)
    frame.assign(y=died).to_parquet("t.parquet")
    labels = {"arm": dict(enumerate(order)), "y": {0: "Lived", 1: "Died"}}
    pyreadstat.write_sav(frame.assign(arm=codes, y=died.codes), "t.sav", variable_value_labels=labels)
    for name in "t.parquet", "t.sav":
        assert "Died" in run(f"fit {name} --y y {FIT}").stdout
        found = load("m.kin").coef_table()
        assert load("m.kin").coef_names_.tolist() == expected
        assert (set(found["class"]), found["reference"][-1]) == ({"Died"}, "arm=placebo")


def test_a_panel_needs_only_its_columns(table):
    model = TransferRegressor(max_features=1).fit(table[["x", "z", "w"]], table.y, table.site)
    assert_allclose(model.predict(table[["x"]], table.site), model.predict(table, table.site))
    with pytest.raises(InputError, match="missing: 'x'"):
        model.predict(table[["z", "w"]], table.site)
