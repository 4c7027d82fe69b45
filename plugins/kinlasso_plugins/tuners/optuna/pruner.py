"""The default pruner."""

import statistics

import optuna
from optuna.trial import FrozenTrial, TrialState


class BehindTheMedian(optuna.pruners.BasePruner):
    """Prunes a trial whose mean loss so far exceeds the median of the complete trials on the same folds.

    It waits for two folds and five complete trials. Optuna's `MedianPruner` takes a trial's best step so far,
    which suits epochs. With folds, one easy fold at the start would save every trial.
    """

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if not (fold := trial.last_step):
            return False
        complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        others = [other.intermediate_values[fold] for other in complete if fold in other.intermediate_values]
        return len(others) >= 5 and trial.intermediate_values[fold] > statistics.median(others)
