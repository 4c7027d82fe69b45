"""Fits to a table that is read a part at a time, in as many passes as the family needs."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, counted, first_few, quiet, warn, warn_about_data
from kinlasso._input.arguments import Arguments
from kinlasso._input.frames import Frame
from kinlasso._input.labels import Label, as_vector, factorise
from kinlasso._input.observations import ONLY_TASK, Observations, as_offset, as_weights
from kinlasso._input.outcomes import encode_numbers, event_class, refuse_one_class
from kinlasso._input.spelling import find_spelt, merged, tell_merged
from kinlasso._input.suspects.findings import Findings
from kinlasso._input.suspects.screening import AsIs
from kinlasso._model.model import Model
from kinlasso._model.prediction import needed_features
from kinlasso._model.training import Training
from kinlasso._summaries.coordinator import Target, count_folds, fit_reduction
from kinlasso._summaries.expansion import Start, working_response
from kinlasso._summaries.moments import BASE, RESPONSE, Moments
from kinlasso._summaries.parts import FIRST_ROWS, Part, Partitions
from kinlasso._summaries.reduction import OUTCOMES, Reduction, combined, family_name
from kinlasso._summaries.suspects import OUTCOME, Corrections
from kinlasso._summaries.terms import Terms, as_terms, read_features
from kinlasso._summaries.working import MOST_ROUNDS

SETTLED = 0.01
"""A pass needs no one's time, so rounds go on until the linear predictor changes by less than this."""
_FEW = 12


def fit_partitions(table: Partitions, arguments: Arguments) -> tuple[Model, Any]:
    """Return the model of a partitioned table, with the tuner's study, if any."""
    family = "logistic" if arguments.family is None else family_name(arguments.family)
    if OUTCOMES[family] == "survival":
        raise InputError(
            "Cox's risk sets span the partitions. Summarise each task whole, and fit the summaries."
        )
    first = table.first_rows()
    as_is = AsIs.of(
        arguments.as_is,
        Frame(first.X),
        ("task", "y", "sample_weight", "offset", arguments.task_column, *table.outcome_names),
    )
    roles = {arguments.task_column: "task"} | dict.fromkeys(table.outcome_names, "y")
    as_is = replace(as_is, names=as_is.names | {role for name, role in roles.items() if name in as_is})
    classes = _two_classes(table, as_is) if family == "logistic" else None
    target = Target(family, table.outcome_names, classes, event_class(classes or (), first.y, None))
    corrections = Corrections.of(first, as_is)
    grouped = bool(first.groups or corrections.groups_column)
    folds = count_folds(arguments) if grouped or corrections.has_copies or family == "gaussian" else 1
    one_pass = _Pass(target, folds, arguments.seed, corrections)
    found = one_pass.over(table, "Reading")
    if further := corrections.after(found, table, first, least_squares=family == "gaussian"):
        one_pass = replace(one_pass, corrections=further)
        found = one_pass.over(table, "Reading again")
    for reason, count in found.left_out_rows.items():
        if reason != "weight of zero":
            warn_about_data(f"Left out {counted(count, 'row')} with an {reason}.")

    def fit(found: Reduction, number: int = 1) -> tuple[Model, Any]:
        model, study = fit_reduction(
            found, target, arguments, number, grouped=grouped or corrections.has_copies
        )
        return replace(model, training=model.training and replace(model.training, grouped=grouped)), study

    def finished(model: Model, study: Any) -> tuple[Model, Any]:
        if len(first.y) < FIRST_ROWS:  # The first rows are then the whole table.
            with quiet():
                model = _with_fingerprints(model, one_pass.observations(first, table))
        return model, study

    if family == "gaussian":
        return finished(*fit(found))
    start = _intercepts_alone(found.plain.over_folds(), family)
    for number in range(1, MOST_ROUNDS + 1):
        found = replace(one_pass, start=start).over(table, f"Round {number}")
        with quiet() if number > 1 else nullcontext():
            model, study = fit(found, number)
        if (change := (model.extras or {})["change"]) < SETTLED:
            break
        start = Start.of(model)
    else:
        message = f"After {MOST_ROUNDS} passes, the linear predictor still changes by {change:.2g}."
        warn(ConvergenceWarning(message))
    return finished(model, study)


def _with_fingerprints(model: Model, seen: Observations) -> Model:
    """Let a model recognise its training rows, as a fit to those rows would."""
    used, panel = np.unique(seen.row), needed_features(model)
    of_rows = Training.of(seen, model.encoder, model.tasks, model.lenders, used, panel)
    # A fingerprint is relative to the features' ranges and to the moments of y.
    names = "low", "high", "outcome_moments", "fingerprint", "panel_fingerprint"
    facts = {name: getattr(of_rows, name) for name in names}
    return replace(model, training=model.training and replace(model.training, **facts))


def distinct_outcomes(table: Partitions, as_is: AsIs) -> tuple[Label, ...]:
    """Return the values of y, or a few if there are many. Codes and other spellings are left out."""
    counts = table.reduce("Finding the classes", _few_outcomes, _few_of_both) or Counter()
    if "y" not in as_is:
        spellings = merged({label: count for label, count in counts.items() if isinstance(label, str)})
        tell_merged("y", spellings)
        numbers = sorted(label for label in counts if not isinstance(label, str))
        codes = Findings(1).add("y", np.array(numbers, np.float64), np.array([counts[n] for n in numbers]))[0]
        counts = Counter(
            v for v in counts if (spellings[v] == v if isinstance(v, str) else v >= 0 or v not in codes)
        )
    return factorise(np.array(list(counts), object))[0]


def _few_outcomes(part: Part) -> Counter[Label]:
    labels, codes = factorise(as_vector(part.y, "y", len(part.y)))
    return Counter(dict(zip(labels[:_FEW], np.bincount(codes[codes >= 0]).tolist(), strict=False)))


def _few_of_both(some: Counter[Label], more: Counter[Label]) -> Counter[Label]:
    return Counter(dict((some + more).most_common(_FEW)))


def _two_classes(table: Partitions, as_is: AsIs) -> tuple[Label, ...]:
    if len(classes := distinct_outcomes(table, as_is)) > 2 or not classes:
        raise InputError(
            f"Partitions serve for two classes, but y has {first_few(classes, 3) or 'no value'}."
        )
    refuse_one_class(classes)
    return classes


def _intercepts_alone(plain: Moments, family: str) -> Start:
    mean = (plain.rows * plain.mean[..., RESPONSE] + 0.5) / (plain.rows + 1)
    intercept = (np.log(mean) if family == "poisson" else special.logit(mean)) - plain.mean[..., BASE]
    nothing = Terms((), plain.terms.named, {})
    return Start(nothing, plain.tasks, np.empty((len(mean) + 1, 0)), np.r_[intercept[:, 0], 0])


@dataclass(frozen=True, eq=False)
class _Pass:
    """One reading of the table. It is sent to the workers, and holds no rows."""

    target: Target
    folds: int
    seed: int
    corrections: Corrections
    start: Start | None = None

    def over(self, table: Partitions, about: str) -> Reduction:
        if (total := table.reduce(about, self._reduced, _added)) is None or not total[1].plain.rows.any():
            raise InputError("No row is left: each has an empty y, an empty task or a weight of zero.")
        found = total[1]
        present = np.flatnonzero(found.plain.rows.any(axis=1))
        labels = table.labels(tuple(found.plain.tasks[t] for t in present))
        tasks, number = factorise(np.array(labels, object))
        if len(tasks) < len(labels):
            raise InputError(f"One task is spelt in two ways, among {first_few(found.plain.tasks, 10)}.")
        order = present[np.argsort(number)]
        return replace(
            found,
            codes=tuple((name, code) for name, own in self.corrections.codes.items() for code in own if name),
            as_is=tuple(name for name in found.plain.terms.columns if name in self.corrections.as_is),
            groups_column=self.corrections.groups_column,
            plain=replace(found.plain.select(order), tasks=tasks),
            working=found.working and replace(found.working.select(order), tasks=tasks),
            deviance={
                new: found.deviance.get(found.plain.tasks[t], 0) for new, t in zip(tasks, order, strict=True)
            },
        )

    def observations(self, whole: Part, table: Partitions) -> Observations:
        """Return the rows that a pass reduces, from a part that is the whole table."""
        part, n_rows = self.corrections.applied(whole), len(whole.y)
        y, weight = self._outcome(as_vector(part.y, "y", n_rows)), as_weights(part.sample_weight, n_rows)
        tasks, task = part.task or ((ONLY_TASK,), np.zeros(n_rows, np.intp))
        row = np.flatnonzero(~np.isnan(y) & (task >= 0) & (weight > 0))
        present, task = np.unique(task[row], return_inverse=True)
        groups = part.groups and np.where(part.groups[1] < 0, n_rows + np.arange(n_rows), part.groups[1])
        return Observations(
            part.X, n_rows, "long" if part.task else "single", OUTCOMES[self.target.family],
            tuple(table.labels(tuple(tasks[t] for t in present))), self.target.classes,
            row, task, y[row, None], weight[row], None, groups,
        )  # fmt: skip

    def _reduced(self, part: Part) -> tuple[str, Reduction] | None:
        try:
            return (part.name, self._reduction(self.corrections.applied(part))) if len(part.y) else None
        except InputError as error:
            raise InputError(f"In {part.name}: {error}") from error

    def _reduction(self, part: Part) -> Reduction:
        n_rows = len(part.y)
        y, weight = self._outcome(as_vector(part.y, "y", n_rows)), as_weights(part.sample_weight, n_rows)
        offset = np.zeros(n_rows) if part.offset is None else as_offset(part.offset, (n_rows, 1, 1)).ravel()
        tasks, task = part.task or ((ONLY_TASK,), np.zeros(n_rows, np.intp))
        reason = np.select([np.isnan(y), task < 0, weight == 0], [1, 2, 3])
        counts = np.bincount(reason, minlength=4)[1:].tolist()
        left_out = dict(zip(("empty outcome", "empty task", "weight of zero"), counts, strict=True))
        kept = slice(None) if not reason.any() else reason == 0
        encoder, features = read_features(part.X, weight * (reason == 0))
        features, y, weight, offset, task = features[kept], y[kept], weight[kept], offset[kept], task[kept]

        hashes = _row_hashes(list(map(str, Terms.of(encoder).fills)), features, y)
        if part.groups:
            of_group = np.array([*(_hash(str(label)) for label in part.groups[0]), 0], np.uint64)
            hashes = np.where(part.groups[1][kept] < 0, hashes, of_group[part.groups[1][kept]])
        cell = task * self.folds + _fold(hashes, self.folds, self.seed)
        terms, values = as_terms(encoder, features)
        columns = np.empty((len(y), len(terms) + 2))
        columns[:, :RESPONSE], columns[:, RESPONSE], columns[:, BASE] = values, y, offset
        empty = {} if values is features else encoder.count_cells(np.isnan(features))
        ends = zip(
            Terms.of(encoder).fills,
            *(f.reduce(features, initial=np.nan) for f in (np.fmin, np.fmax)),
            strict=True,
        )
        ranges = {
            term.column: (low, high) for term, low, high in ends if term.kind == "number" and low <= high
        }
        if len(y) and self.target.classes is None:
            ranges[OUTCOME] = y.min(), y.max()
        found = Reduction(
            Moments.of(terms, tasks, self.folds, cell, columns, weight),
            has_tasks=part.task is not None,
            has_offset=part.offset is not None,
            whole_weights=not (weight % 1).any(),
            left_out_rows={name: count for name, count in left_out.items() if count},
            empty_cells={name: count for name, count in empty.items() if name in terms.kinds},
            ranges=ranges,
        )
        if self.start is None:
            return found
        eta = self.start.predictor(terms, values, tasks, task)
        step, curvature, deviance = working_response(self.target.family == "poisson", y, eta + offset)
        columns[:, RESPONSE], columns[:, BASE] = eta + step, eta
        return replace(
            found,
            working=Moments.of(terms, tasks, self.folds, cell, columns, weight * curvature),
            deviance=dict(zip(tasks, np.bincount(task, weight * deviance, len(tasks)).tolist(), strict=True)),
        )

    def _outcome(self, y: Any) -> Floats:
        if self.target.classes is None:
            return encode_numbers({0: y}, OUTCOMES[self.target.family])[:, 0, 0]
        labels, codes = factorise(y)
        return np.array([*find_spelt(labels, self.target.classes), np.nan], np.float64)[codes]


def _added(one: tuple[str, Reduction], other: tuple[str, Reduction]) -> tuple[str, Reduction]:
    one[1].plain.terms.check_agrees(other[1].plain.terms, f"{one[0]} or a part read with it", other[0])
    return one[0], combined([one[1], other[1]])


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) | 1


def _row_hashes(names: Sequence[str], features: Floats, y: Floats) -> Any:
    """Hash each row's values. Zeros and holes add nothing, so neither levels nor order of columns count."""
    total = np.zeros(len(y), np.uint64)
    for name, column in zip(("", *names), (y, *features.T), strict=True):
        values = column + 0.0  # This is a copy, without negative zeros.
        values[np.isnan(values)] = 0
        bits = values.view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(_hash(name))
        total += bits
    return total


def _fold(hashes: Any, folds: int, seed: int) -> Ints:
    """Stir the hashes as SplitMix64 does, so that all their bits count."""
    hashes = hashes + np.uint64(_hash(str(seed)))
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((hashes >> np.uint64(32)) % np.uint64(folds), np.intp)
