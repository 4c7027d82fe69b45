import dataclasses
import warnings
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from typer.testing import CliRunner

from kinlasso import TransferRegressor, load
from kinlasso._cli import app
from kinlasso.plugin import Factors, Member, Members, Panels, Part, Scales, Section, Transfers

SITES = ["<script>alert(1)</script>", "$x^2$", "東京 Αθήνα"]
FEATURES = ["<b>a</b>", "$b_1$", "c"]
REPORT = "report model.kin -o page.html"


class Page(HTMLParser):
    """The tags of page.html, where it points, and its text outside and inside figures."""

    def __init__(self):
        super().__init__()
        self.tags, self.addresses, self.prose, self.drawn, self.in_figure = [], [], "", set(), False
        self.feed(Path("page.html").read_text(encoding="utf-8"))
        self.prose = " ".join(self.prose.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name.endswith(("href", "src"))]
        self.in_figure |= tag == "svg"
        self.prose += " " * (tag in ("td", "dd"))

    def handle_endtag(self, tag):
        self.in_figure &= tag != "svg"

    def handle_data(self, text):
        if self.in_figure:
            self.drawn.add(text)
        else:
            self.prose += text


def run(command, code=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(90, 3)), columns=FEATURES)
    frame["y"] = frame.to_numpy() @ [2, -1, 0.5] + rng.normal(size=90)
    frame["site"] = SITES * 30
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.mark.full
def test_the_page_has_compares_finding_for_the_models_settings_and_keeps_names_as_text(data):
    extra = {
        "leak": data.y,
        "ward": np.arange(90) % 4,
        "patient": np.arange(90) // 2,
        "w": 1 + np.arange(90) % 2,
    }
    data.assign(**extra).to_csv("data.csv", index=False)
    options = "--y y --task site --drop leak --text ward --groups patient --weight w --cv 2 --seed 3 --one-se"
    run(f"fit data.csv {options} --strategy offset --set kappa=0.5 -o model.kin")
    expected = run(f"compare data.csv {options} --strategy separate,pooled,offset --set kappa=0.5").stdout
    assert run(f"{REPORT} --data data.csv").stdout == expected

    page = Page()
    assert expected.splitlines()[-1] in page.prose
    assert page.tags.count("svg") == 6
    assert not {"script", "b", "link"} & set(page.tags)
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert {*SITES, *FEATURES, "kappa", "delta"} <= page.drawn
    assert all(name in page.prose for name in SITES + FEATURES)


@pytest.mark.full
def test_the_page_leads_with_the_data_and_ends_with_the_tuning(data):
    data.loc[:3, "c"], data.loc[4:5, "y"] = np.nan, np.nan
    data.rename(columns={"y": "dose"}).assign(id=[f"p{k}" for k in range(90)]).to_csv("data.csv", index=False)
    run("fit data.csv --y dose --task site --strategy offset --cv 2 -o model.kin")
    run(f"{REPORT} --data data.csv")
    parts = (
        "A model of dose",
        "88 rows",
        "c in 4 cells",
        "2 rows (",
        "left out id",
        "Performance and",
        "95% interval",
    )
    places = [Page().prose.index(part) for part in (*parts, "How the model was tuned", "Stored tuning")]
    assert places == sorted(places)
    assert "details" in Page().tags


@pytest.mark.full
@pytest.mark.parametrize("change", ["other rows", "other outcomes", "new site"])
def test_on_another_table_the_saved_model_is_evaluated(data, change):
    run("fit data.csv --y y --task site --strategy offset --cv 2 -o model.kin")
    other = {
        "other rows": data[:60].assign(**{data.select_dtypes(float).columns[0]: np.linspace(-1, 1, 60)}),
        "other outcomes": data.assign(y=data.y[::-1].to_numpy()),
        "new site": data.assign(site="new"),
    }[change]
    other.to_csv("other.csv", index=False)
    printed = run(f"{REPORT} --data other.csv --unknown-task pooled").stdout
    assert printed == run("evaluate model.kin other.csv --unknown-task pooled").stdout
    model = load("model.kin").set_params(unknown_task="pooled")
    with warnings.catch_warnings(action="ignore"):
        error = np.mean((other.y - model.predict(other)) ** 2)
    assert (f"{error:.3f}" if error < 10 else f"{error:.1f}") in Page().prose
    assert "nothing was fitted again" in Page().prose
    assert "In cross-validation" not in Page().prose


def test_without_data_the_page_claims_nothing_and_shows_the_links(data):
    fitted = TransferRegressor("separate").fit(data[FEATURES], data.y, data.site)
    strength = np.zeros((1, 3, 3))
    strength[0, 2, 1] = 0.75
    links = Transfers(("<i>genes</i>",), tuple(SITES), strength, 2 * strength)
    fitted._model = fitted._model.with_parts(links)
    fitted.save("model.kin")
    run(REPORT)
    page = Page()
    assert "cannot say whether transfer helped" in page.prose
    assert "Stored tuning scores" in page.prose
    assert f"from {SITES[2]} to {SITES[1]}, in the feature group <i>genes</i>" in page.prose
    assert {"<i>genes</i>", "0.75"} <= page.drawn


def test_the_page_tells_of_members_panels_and_scales_without_tuning_scores(data):
    fitted = TransferRegressor("separate", params={"lambda_task": 0.1}).fit(data[FEATURES], data.y, data.site)
    fitted._model = fitted._model.with_parts(
        Members((Member("one", 1.0, 1.25), Member("<b>two</b>", 0.0, np.nan, "It is <script>."))),
        Panels(np.array([1, 2, 3]), np.array([2, 1.003, 1]), np.array([0.1, 0.01, 0]), 1),
        Scales({SITES[0]: Factors(100.0, 1.0)}),
    )
    fitted.save("model.kin")
    run(REPORT)
    page = Page()
    assert "one has a share of 100%, and alone a held-out loss of 1.25" in page.prose
    assert "<b>two</b> was left out. It is <script>." in page.prose
    assert "2 of 3 input columns, at a held-out loss 0.3% above that of all 3" in page.prose
    assert f"{SITES[0]} has 100 times the effects of a typical task" in page.prose
    assert "a little optimistic" in page.prose
    assert "chosen: 2 columns" in page.drawn
    assert "tuning scores" not in page.prose
    assert not {"script", "b"} & set(page.tags)


@dataclasses.dataclass(frozen=True)
class Distances(Part):
    name = "test-distances"
    by_task: dict[str, float]

    def section(self):
        table = {"<b>task</b>": list(self.by_task), "distance": list(self.by_task.values())}
        return Section("<b>Apart</b>", ["No <script> here."], lambda figure: figure.suptitle("A map"), table)


def test_a_plugins_part_adds_a_section_of_plain_text(data):
    fitted = TransferRegressor("separate", params={"lambda_task": 1e6}).fit(data[FEATURES], data.y, data.site)
    fitted._model = fitted._model.with_parts(Distances({SITES[0]: 2 / 3}))
    fitted.save("model.kin")
    run(REPORT)
    page = Page()
    assert "<b>Apart</b> No <script> here." in page.prose
    assert f"<b>task</b>distance {SITES[0]} 0.667" in page.prose
    assert "A map" in page.drawn
    assert not {"script", "b"} & set(page.tags)


def test_a_model_whose_plugin_is_gone_gets_a_page_that_says_so(data):
    fitted = TransferRegressor("separate", params={"lambda_task": 1e6}).fit(data[FEATURES], data.y, data.site)
    fitted._model = dataclasses.replace(fitted._model, strategy="gone")
    fitted.set_params(strategy="gone").save("model.kin")
    assert "strategy gone" in run(f"{REPORT} --data data.csv").stderr
    assert "not installed: strategy gone" in Page().prose
    assert "Every coefficient is 0" in Page().prose


def test_a_model_from_python_needs_its_columns_named(data):
    fitted = TransferRegressor("trans-lasso", params={"kappa": 1}, cv=2)
    fitted.fit(data[FEATURES].to_numpy(), data.y, data.site).save("model.kin")
    assert "Give --y and --task" in run(f"{REPORT} --data data.csv", 2).stderr
    assert "needs --data" in run(f"{REPORT} --y y", 2).stderr
    data.assign(more=1).to_csv("wider.csv", index=False)
    assert "fitted to 3 columns" in run(f"{REPORT} --data wider.csv --y y --task site", 2).stderr
    assert not Path("page.html").exists()
    assert "trans-lasso" in run(f"{REPORT} --data data.csv --y y --task site").stdout


@pytest.mark.full
def test_a_studys_winner_is_compared_without_the_study(data):
    run("tune data.csv --y y --task site --strategy offset,trans-lasso --trials 3 --cv 2 -o model.kin")
    winner = load("model.kin")._model.strategy
    expected = run(f"compare data.csv --y y --task site --cv 2 --strategy separate,pooled,{winner}").stdout
    assert run(f"{REPORT} --data data.csv").stdout == expected
    assert "a grid search stood in" in Page().prose


def test_mistakes_leave_the_files_alone(data):
    run("fit data.csv --y y --task site --strategy separate -o model.kin")
    assert "would be overwritten" in run("report model.kin -o model.kin", 2).stderr
    data.drop(columns="c").to_csv("data.csv", index=False)
    assert "no column 'c'" in run(f"{REPORT} --data data.csv", 2).stderr
    assert list(load("model.kin").coef_names_) == FEATURES


def test_pretrained_coefficients_are_stored_as_given_even_if_unused(data):
    """Were they the fitted ones, the report's held-out rows would have been seen."""
    TransferRegressor("separate", pretrained={"c": 3.0}).fit(data[FEATURES], data.y).save("model.kin")
    assert load("model.kin").pretrained == {"c": [pytest.approx(3.0)]}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.full
@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--y y", "one task, and so nothing to borrow"),
        ("--y y --pretrained given.csv", "uses the pretrained coefficients"),
        ("--y y --y count", "over each task's variance"),
        ("--y y --task site --target $x^2$", "Lent rows"),
        slow("--y sick --task site", "AUC"),
        slow("--y grade --task site", "accuracy"),
        slow("--y count --task site --family poisson --offset exposure", "the log of the mean"),
        slow("--y time --event sick --task site", "concordance"),
    ],
)
def test_every_kind_of_model(data, options, phrase):
    outcomes = {
        "sick": (data.y > 0).astype(int),
        "grade": pd.qcut(data.y + 3 * np.sin(np.arange(90)), 3, ["low", "mid", "high"]),
        "count": np.exp(data.y / 3).round(),
        "time": np.exp(-data.y),
        "exposure": 0.1,
    }
    whole = data.assign(**outcomes)
    whole[[name for name in whole if name in FEATURES + options.split()]].to_csv("data.csv", index=False)
    Path("given.csv").write_text("feature,coefficient\nc,0.5\n")
    run(f"fit data.csv {options} --strategy trans-lasso --cv 2 -o model.kin")
    run(f"{REPORT} --data data.csv")
    assert phrase in Page().prose
    assert "All rows" in Page().drawn


@pytest.mark.full
def test_sparse_data(data):
    scipy.sparse.save_npz("X.npz", scipy.sparse.csr_array(data[FEATURES].to_numpy()))
    run("fit X.npz --rows data.csv --y y --task site --strategy trans-lasso --cv 2 -o model.kin")
    assert "Transfer" in run(f"{REPORT} --data X.npz --rows data.csv").stdout
