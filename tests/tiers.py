"""Which command runs a case of a test. docs/architecture.md describes the three."""

import pytest


def tier(name, quick, rare):
    return [] if name in quick else [pytest.mark.exhaustive if name in rare else pytest.mark.full]
