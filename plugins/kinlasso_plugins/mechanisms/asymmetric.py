"""Transfer between tasks, group by group and in one direction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kinlasso.plugin import Floats, InputError, Ints, Knowledge, Mechanism, Params, Problem, Range, kernel


@dataclass(frozen=True)
class Asymmetric(Mechanism):
    """Pull each task toward what the others give it, and charge its loss for what it gives.

    Task t's problem gains all that depends on w_t in

        Σ_t [ lambda_links·Σ_g Σ_s |B^g[t, s]|·L_t(w_t) + lambda_pull/2·Σ_g ‖w_t^g − Σ_s B^g[s, t]·w_s^g‖² ]

    W and B are those of the problem's tasks, which the stage `Links` learns. B has a matrix for each feature
    group, or one for all.

    Parameters
    ----------
    simultaneous : bool, default False
        Whether to majorise the pull around W, so that the sum cannot rise even if all tasks move at once.
        `Links` always does.

    Examples
    --------
    >>> from kinlasso.plugin import Recipe
    >>> from kinlasso_plugins.mechanisms import Asymmetric
    >>> from kinlasso_plugins.stages import Links
    >>> sparse_gamtl = Recipe("GAMTL with the Lasso's penalty.", [Links()], [Asymmetric()], penalty="l1")
    """

    simultaneous: bool = False

    hyperparameters: ClassVar[Mapping[str, Range]] = {
        "lambda_links": Range((2, 0.4, 0.08), low=0.02, high=10, log=True),
        "lambda_pull": Range((0.1, 0.5, 2.5), low=0.01, high=10, log=True),
    }
    neutral: ClassVar[Params] = {"lambda_links": 0, "lambda_pull": 0}

    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        if known.coef is None or known.links is None:
            raise InputError("The asymmetric mechanism needs a stage that learns links, such as Links.")
        coef, links = known.coef, known.links
        groups, size = linked_groups(problem, links), np.abs(links)
        curvature = 1 + np.einsum("gts,gts->gt", links, links)
        if self.simultaneous:
            # Gershgorin's bound on (I − B)(I − B)ᵀ, once that is scaled to a unit diagonal.
            scale = curvature**-0.5
            inflow = scale + np.einsum("gst,gs->gt", size, scale)
            curvature = (inflow + np.einsum("gts,gs->gt", size, inflow)) / scale
        gradient = unexplained(unexplained(coef, links, groups), links.transpose(0, 2, 1), groups)
        pull = problem.pull + params["lambda_pull"] * np.repeat(curvature.T, np.diff(groups), axis=1)
        force = problem.pull[:, None] * (problem.anchor - coef) - params["lambda_pull"] * gradient
        return problem.changed(
            loss_weight=problem.loss_weight * (1 + params["lambda_links"] * size.sum(axis=(0, 2))),
            pull=pull,
            anchor=coef + force / np.where(pull > 0, pull, 1)[:, None],
        )


def linked_groups(problem: Problem, links: Floats) -> Ints:
    """Return the bounds of the features that each matrix of B acts on."""
    return problem.data.groups[[0, -1]] if len(links) == 1 else problem.data.groups


def unexplained(coef: Floats, links: Floats, groups: Ints) -> Floats:
    """Return w_t^g − Σ_s B^g[s, t]·w_s^g, shaped like the coefficients."""
    return _unexplained(np.ascontiguousarray(coef), np.ascontiguousarray(links), groups)


@kernel
def _unexplained(coef: Floats, links: Floats, groups: Ints) -> Floats:
    rest = coef.copy()
    for g in range(len(links)):
        for s in range(len(coef)):
            for t in range(len(coef)):
                for k in range(coef.shape[1] if links[g, s, t] != 0 else 0):
                    for j in range(groups[g], groups[g + 1]):
                        rest[t, k, j] -= links[g, s, t] * coef[s, k, j]
    return rest
