"""The named two-stage strategies, from the generalized Trans-Lasso and the methods that it contains."""

import math
from functools import partial

from kinlasso.plugin import Best, InputError, Params, Pooled, Range, Recipe
from kinlasso_plugins.mechanisms import Offset, Support


def _pretraining(params: Params) -> Params:
    s = params["s"]
    if not 0 <= s <= 1:
        raise InputError(f"s must be from 0 to 1, not {s:g}.")
    return {"kappa": 1 - s, "delta": (1 - s) / s if s else math.inf}


two_stage = partial(
    Recipe, stages=[Pooled()], mechanisms=[Offset(), Support()], selector=Best(each_task=True)
)

TWO_STAGE = {
    "separate": two_stage("One Lasso per task, with no transfer.", space={"kappa": 0, "delta": 0}),
    "pooled": two_stage(
        "One Lasso for all tasks, with an intercept each.",
        space={"kappa": 1, "delta": 0, "lambda_task": math.inf},
        selector=Best(),
    ),
    "trans-lasso": two_stage("The pooled model plus a sparse correction.", space={"kappa": 1, "delta": 0}),
    "pretraining": two_stage(
        "The pretrained Lasso: one dial, s, sets both offset and support.",
        space={"s": Range(tuple(step / 10 for step in range(11)), low=0, high=1)},
        derive=_pretraining,
    ),
    "offset": two_stage("Shrink toward a tuned share of the pooled model.", space={"delta": 0}),
    "support": two_stage("Favour the features that the pooled model uses.", space={"kappa": 0}),
    "offset-or-support": two_stage("The better of offset and support.", space=[{"delta": 0}, {"kappa": 0}]),
    "joint": two_stage("Offset and support, tuned together."),
    "global": two_stage(
        "As joint, with the pooled stage also tuned for the tasks' error.",
        space={"lambda_pool": Range((1, 0.5, 2, 4))},
    ),
}
