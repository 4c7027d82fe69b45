import json
import math

import pytest
from typer.testing import CliRunner

from kinlasso._cli import app

PAPER = "--alpha 0.4,0.8 --pi 0.1,0.09,0.09 --sigma 0.1"


def theory(arguments):
    return CliRunner().invoke(app, ["theory", *arguments.split()])


def test_json_is_strict_and_keyed_by_strategy():
    result = theory(f"{PAPER} --strategy support --strategy pooled --json")
    found = json.loads(result.stdout, parse_constant=pytest.fail)
    assert list(found) == ["support", "pooled"]
    assert found["support"]["error"] == pytest.approx(0.02329, abs=5e-6)
    assert found["support"]["pooled_error"] == pytest.approx(0.094509, abs=5e-7)
    assert found["pooled"]["params"] == pytest.approx(
        {"lambda1": 0.204135, "lambda2": math.inf, "kappa": 1, "delta_lambda": 0}, abs=1e-6
    )


def test_the_table_has_a_line_for_each_strategy_that_takes_the_settings():
    result = theory(f"{PAPER} --set lambda1=0.204135 --set lambda2=0.08 --set kappa=0.5 --set delta_lambda=0")
    rows = {line.split()[0]: line.split()[1:] for line in result.stdout.splitlines()}
    assert rows["strategy"] == ["error", "pooled_error", "lambda1", "lambda2", "kappa", "delta_lambda"]
    assert rows["offset"] == rows["joint"] == ["0.02781", "0.09451", "0.2041", "0.08", "0.5", "0"]
    assert "support" not in rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--alpha 0.4;0.8 --pi 0.1,0.1,0.1 --sigma 1", "--alpha takes numbers"),
        ("--alpha 0.4,0.8 --pi 0.5,0.5,0.5 --sigma 1", "above 1"),
        (f"{PAPER} --set kappa", "--set"),
        (f"{PAPER} --set kapa=1", "nearest is 'kappa'"),
        (f"{PAPER} --strategy support --set kappa=1", "fixes kappa"),
    ],
)
def test_mistakes_exit_with_2(arguments, message):
    result = theory(arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
