"""The built-in families."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins import losses
from kinlasso_plugins.families.classes.family import Classes, Proportions, TwoClasses
from kinlasso_plugins.families.counts import Counts
from kinlasso_plugins.families.negative_binomial import NegativeBinomial, Overdispersed
from kinlasso_plugins.families.ordinal.family import Ordinal
from kinlasso_plugins.families.ordinal.loss import ProportionalOdds
from kinlasso_plugins.families.quantile import Pinball, Quantile
from kinlasso_plugins.families.real import Real
from kinlasso_plugins.families.survival.family import Survival

__all__ = [
    "Classes",
    "Counts",
    "NegativeBinomial",
    "Ordinal",
    "Overdispersed",
    "Pinball",
    "ProportionalOdds",
    "Proportions",
    "Quantile",
    "Real",
    "Survival",
    "TwoClasses",
]


@hookimpl
def register_families(register: Register) -> None:
    register("gaussian", Real(losses.Squared()))
    register("huber", Real(losses.Huber()))
    register("quantile", Quantile(Pinball()))
    register("poisson", Counts(losses.Poisson()))
    register("negative-binomial", Overdispersed(NegativeBinomial()))
    register("gamma", Counts(losses.Gamma()))
    register("tweedie", Counts(losses.Tweedie()))
    register("logistic", TwoClasses(losses.Logistic()))
    register("binomial", Proportions(losses.Logistic()))
    register("multinomial", Classes(losses.Multinomial()))
    register("ordinal", Ordinal(ProportionalOdds()))
    register("cox", Survival(losses.Cox()))
    register("cox-efron", Survival(losses.CoxEfron()))
