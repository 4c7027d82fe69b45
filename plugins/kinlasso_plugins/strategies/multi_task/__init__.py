"""The named multi-task strategies: GAMTL, and the methods that it competes with."""

from kinlasso.plugin import TwoStage
from kinlasso_plugins.strategies.multi_task.data_shared import DataShared
from kinlasso_plugins.strategies.multi_task.gamtl import Gamtl
from kinlasso_plugins.strategies.multi_task.low_rank import Mtfl, Mtrl
from kinlasso_plugins.strategies.multi_task.together import Together

MULTI_TASK = {
    "gamtl": Gamtl("Learn which task lends to which, in each feature group."),
    "gamtl-signed": Gamtl("As gamtl, and a task may also take the opposite of another.", signed=True),
    "amtl": Gamtl("Learn which task lends to which, for all features alike.", by_group=False, rounds=200),
    "group-lasso": TwoStage("One group Lasso per task, with no transfer.", penalty="group", each_task=False),
    "multitask-lasso": Together("Choose features for all tasks together.", "multitask"),
    "mt-sgl": Together(
        "Choose features for all tasks together, and groups for each.", "multitask-sparse-group"
    ),
    "mtrl": Mtrl("Ridge, with a learnt covariance between the tasks."),
    "mtfl": Mtfl("Cluster the tasks, and share a few directions in each cluster."),
    "data-shared": DataShared("A shared Lasso plus one per task, fitted together."),
}
