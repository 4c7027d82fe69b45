"""The names of `kinlasso.plugin` that concern model."""

from kinlasso._interfaces.findings import Factors, Member, Members, Panels, Scales, Transfers
from kinlasso._interfaces.part import Part, Parts

__all__ = ["Factors", "Member", "Members", "Panels", "Part", "Parts", "Scales", "Transfers"]
