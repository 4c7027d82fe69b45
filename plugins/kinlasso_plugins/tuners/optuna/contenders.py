"""The pairs of a strategy and a penalty that a study chooses among."""

from collections.abc import Mapping, Sequence
from typing import Any

from kinlasso.plugin import InputError, Job, NonNegative, Range, Strategy, registered
from kinlasso_plugins.strategies import register_strategies

Choices = Sequence[str] | Mapping[str, Any] | None
Pair = tuple[str, str]
"""The titles of a strategy and of a penalty."""

MOST_JOINT_COEFFICIENTS = 500
"""Tasks × features. Above it, one trial of a joint strategy can outlast all others, so it must be named."""


Contender = tuple[Strategy, Job]
"""A strategy, prepared for a job that has one of the penalties, and that job."""


def is_open(job: Job, strategies: Choices) -> bool:
    """Whether the user has named no strategy."""
    return strategies is None and job.names.get("strategy") == "auto"


def declared(own: Strategy, job: Job, strategies: Choices) -> dict[str, Strategy]:
    """The strategies to search by title, unprepared if possible. `own` is the estimator's, once prepared."""
    if is_open(job, strategies):
        cheap_first = sorted(registered("strategy").items(), key=lambda item: item[1].joint)
        chosen = {name: one for name, one in cheap_first if _is_worth_trying(one, job)}
        chosen.pop("two-stage-average", None)  # In a study, that is what "auto" means.
        return chosen
    if strategies is None:
        name = job.names.get("strategy", type(own).__name__)
        return {name: registered("strategy").get(name, own)}
    return _resolved("strategy", strategies, Strategy)


def built_in_name(strategy: Strategy) -> str | None:
    """The name of a strategy, if it is one of the built-ins."""
    names: dict[int, str] = {}
    register_strategies(lambda name, value, **_: names.update({id(value): name}))
    return names.get(id(strategy))


def enlist(own: Strategy, job: Job, strategies: Choices, penalties: Choices) -> dict[Pair, Contender]:
    """The pairs that take the job. `own` is the estimator's strategy, which has been prepared already.

    What the user has named must be in at least one pair, or its refusal is raised.
    """
    chosen = declared(own, job, strategies)
    if strategies is None and not is_open(job, strategies):
        chosen = dict.fromkeys(chosen, own)
    given = None if penalties is None else _resolved("penalty", penalties, (tuple, NonNegative))

    contenders, refusals = {}, {}
    for name, strategy in chosen.items():
        for title, penalty in (given or _default_penalty(strategy, job)).items():
            part = job if penalty is None else job.changed(setup=job.setup.with_penalty(penalty))
            is_prepared = strategy is own and strategies is None and given is None
            try:
                contenders[name, title] = _tried(*(own, job) if is_prepared else _prepare(strategy, part))
            except InputError as error:
                refusals[name, title] = error
    for (name, title), refusal in refusals.items():
        lost_strategy = not is_open(job, strategies) and all(name != other for other, _ in contenders)
        lost_penalty = given and all(title != other for _, other in contenders)
        if lost_strategy or lost_penalty or not contenders:
            raise InputError(f"The strategy {name!r} with the penalty {title!r}: {refusal}") from refusal
    return contenders


def check_fixed(contenders: Mapping[Pair, Contender], job: Job) -> None:
    """Refuse a hyperparameter that the user has fixed, if a contender overrules it or none has it."""
    for name, value in job.fixed.items():
        kept = any(name in own.fixed for _, own in contenders.values())
        for (title, _), (strategy, _) in contenders.items():
            constant = strategy.constants().get(name)
            if constant not in (None, value):
                raise InputError(
                    f"params sets {name} to {value:g}, but the strategy {title!r} fixes it at {constant:g}."
                    " Leave that strategy out of the search."
                )
            kept |= constant == value
        if not kept:
            raise InputError(f"params sets {name}, but no strategy in the search has that hyperparameter.")


def _is_worth_trying(strategy: Strategy, job: Job) -> bool:
    """Whether it honours all that the user has fixed, at a cost like the others'."""
    known = strategy.hyperparameters() | job.setup.fields.keys()
    honours = all(name in known or strategy.constants().get(name) == job.fixed[name] for name in job.fixed)
    return honours and not (strategy.joint and len(job.pool) * job.data.n_features > MOST_JOINT_COEFFICIENTS)


def _resolved(kind: str, choices: Choices, interface: Any) -> dict[str, Any]:
    if not choices:
        raise InputError(f"There is no {kind} to search.")
    if not isinstance(choices, Mapping):
        names = [choices] if isinstance(choices, str) else choices
        if not all(isinstance(name, str) for name in names):
            raise InputError(
                f"A {kind} that is an object needs a title. Give a mapping, as in {{'mine': ...}}."
            )
        return registered(kind, names)
    found = {k: registered(kind, [v])[v] if isinstance(v, str) else v for k, v in choices.items()}
    for plugin in found.values():
        if not isinstance(plugin, interface):
            raise InputError(f"{plugin!r} is neither a {kind} nor the name of one.")
    return found


def _default_penalty(strategy: Strategy, job: Job) -> dict[str, Any]:
    """The strategy's own, unless the user has chosen one: that is None here, since the job has it."""
    title = job.names.get("penalty", "given")
    return registered("penalty", [strategy.penalty]) if title == "auto" else {title: None}


def _prepare(strategy: Strategy, job: Job) -> Contender:
    """All contenders keep the pool that the estimator's strategy chose, which is what the model reports."""
    known = strategy.hyperparameters() | job.setup.fields.keys()
    fixed = {name: value for name, value in job.fixed.items() if name in known}
    strategy, own = strategy.prepare(job.changed(fixed=fixed, choose_sources=False, stages=()))
    if job.pretrained is not None and not strategy.takes_pretrained:
        raise InputError("It would ignore the pretrained model.")
    if own.scorer is not job.scorer:
        raise InputError("It rescales the tasks, but the rivals in a study must see the same data.")
    return strategy, own


def _tried(strategy: Strategy, job: Job) -> Contender:
    """Take one step on one fold, so that a solver or the criterion can refuse before the study starts."""
    space = strategy.spaces(job)[0]
    point = {name: float(span.grid[0] if isinstance(span, Range) else span) for name, span in space.items()}
    candidate, scorer = strategy.candidate(job, point), job.scorer
    scorer.criterion.score(candidate, scorer.folds[candidate.direct][0], candidate.lambdas[:1], None)
    return strategy, job
