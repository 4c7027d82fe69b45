"""The named two-stage strategies, from the generalized Trans-Lasso and the methods that it contains."""

import math

from kinlasso.plugin import InputError, Params, Range, TwoStage
from kinlasso_plugins.mechanisms import Offset, Support

BOTH = Offset(), Support()


def _pretraining(params: Params) -> Params:
    s = params["s"]
    if not 0 <= s <= 1:
        raise InputError(f"s must be from 0 to 1, not {s:g}.")
    return {"kappa": 1 - s, "delta": (1 - s) / s if s else math.inf}


TWO_STAGE = {
    "separate": TwoStage("One Lasso per task, with no transfer.", BOTH, {"kappa": 0, "delta": 0}),
    "pooled": TwoStage(
        "One Lasso for all tasks, with an intercept each.",
        BOTH,
        {"kappa": 1, "delta": 0, "lambda_task": math.inf},
        each_task=False,
    ),
    "trans-lasso": TwoStage("The pooled model plus a sparse correction.", BOTH, {"kappa": 1, "delta": 0}),
    "pretraining": TwoStage(
        "The pretrained Lasso: one dial, s, sets both offset and support.",
        BOTH,
        {"s": Range(tuple(step / 10 for step in range(11)), low=0, high=1)},
        derive=_pretraining,
    ),
    "offset": TwoStage("Shrink toward a tuned share of the pooled model.", BOTH, {"delta": 0}),
    "support": TwoStage("Favour the features that the pooled model uses.", BOTH, {"kappa": 0}),
    "offset-or-support": TwoStage("The better of offset and support.", BOTH, [{"delta": 0}, {"kappa": 0}]),
    "joint": TwoStage("Offset and support, tuned together.", BOTH),
    "global": TwoStage(
        "As joint, with the pooled stage also tuned for the tasks' error.",
        BOTH,
        {"lambda_pool": Range((1, 0.5, 2, 4))},
    ),
}
