"""The former name."""

from kinlasso._input.suspects.codes_and_slips import CodesAndSlips

Findings = CodesAndSlips
