"""The strategies that fit all tasks together: GAMTL, and the methods that it competes with."""

from functools import partial

from kinlasso.plugin import Range, Recipe, traits
from kinlasso_plugins.mechanisms import Asymmetric
from kinlasso_plugins.mechanisms.data_shared import DataShared, data_shared_path
from kinlasso_plugins.mechanisms.low_rank import LowRank, SquaredTraceNorm, low_rank_path, with_trace_norm
from kinlasso_plugins.stages.augmented import Augmented
from kinlasso_plugins.stages.links import Links, links_path
from kinlasso_plugins.stages.requirements import own_penalty, two_classes_at_most
from kinlasso_plugins.stages.task_clusters import TaskClusters
from kinlasso_plugins.strategies.forcing import pooling_forced

gamtl = partial(Recipe, mechanisms=[Asymmetric()], penalty="group", path=links_path)
together = partial(Recipe, stages=[], joint=True)
low_rank = partial(
    together,
    mechanisms=[LowRank()],
    path=low_rank_path,
    requires=[two_classes_at_most, own_penalty, with_trace_norm],
)

JOINT = {
    "gamtl": gamtl("Learn which task lends to which, in each feature group.", [Links()]),
    "gamtl-signed": gamtl(
        "As gamtl, and a task may also take the opposite of another.", [Links(signed=True)]
    ),
    "amtl": gamtl(
        "Learn which task lends to which, for all features alike.",
        [Links(by_group=False, tuning_rounds=200)],
        # Nothing else shrinks W, so the grid reaches the strong pull and dear links that make it a ridge.
        space={
            "lambda_task": 0,
            "lambda_links": Range((50, 5, 0.5), low=0.02, high=100, log=True),
            "lambda_pull": Range((0.1, 0.5, 2.5), low=0.01, high=10, log=True),
        },
    ),
    "group-lasso": Recipe("One group Lasso per task, with no transfer.", penalty="group"),
    "multitask-lasso": together("Choose features for all tasks together.", penalty="multitask"),
    "mt-sgl": together(
        "Choose features for all tasks together, and groups for each.", penalty="multitask-sparse-group"
    ),
    "mtrl": low_rank(
        "Ridge, with a learnt covariance between the tasks.", space=traits(SquaredTraceNorm).hyperparameters
    ),
    "mtfl": low_rank(
        "Cluster the tasks, and share a few directions in each cluster.",
        stages=[TaskClusters()],
        space={"trace_ratio": 1},
    ),
    "data-shared": pooling_forced(
        together(
            "A shared Lasso plus one per task, fitted together.",
            stages=[Augmented()],
            mechanisms=[DataShared()],
            path=data_shared_path,
            requires=[two_classes_at_most, own_penalty],
        )
    ),
}
