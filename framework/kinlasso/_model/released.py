"""All that it takes to open what earlier releases stored: files of formats 1 to 3, and pickles.

Both hold a model as one flat set of fields. `file` and `estimator` collect those, and `_upgraded` arranges
them as the header of today's file, which is then checked like any other.
"""

import base64
import importlib
import json
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import narwhals as nw
import numpy as np

from kinlasso._data.arrays import Floats, Label
from kinlasso._input.frames import Frame
from kinlasso._input.values import as_records
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.findings import Factors, Recalibration
from kinlasso._interfaces.link import USUAL_LINKS
from kinlasso._interfaces.part import Part, Parts
from kinlasso._interfaces.plain import to_plain
from kinlasso._interfaces.registry import registry
from kinlasso._model.training import rounded_outward

Fields = dict[str, Any]
_MINUTE = 60 * 10**9
"""A minute in nanoseconds."""
_MISSED_EVENTS = 7
"""If this many events were due and none came, nobody was followed: the chance of that is under 0.001."""


@dataclass(frozen=True)
class Nanoseconds(Part):
    """The mark of a survival model of format 1, which counted a duration in nanoseconds and not in days."""

    name = "nanoseconds"


def as_times(parts: Parts, values: Any) -> Any:
    """Return times or a survival y as they are, but for the durations of a model that counted nanoseconds."""
    if Nanoseconds not in parts:
        return values
    if (frame := Frame.of(values)) is not None:
        table = nw.from_native(frame.native)
        durations = [name for name, kind in table.schema.items() if kind == nw.Duration("ns")]
        return table.with_columns(table[name].dt.total_nanoseconds() for name in durations).to_native()
    array = np.asarray(values)
    if fields := array.dtype.names:
        return as_records({name: as_times(parts, array[name]) for name in fields})
    return array.astype(float) if array.dtype == "timedelta64[ns]" else values


def tasks_in_days(tasks: Sequence[Label]) -> list[float] | None:
    """Convert labels that may be durations, which a model of format 1 knows by their nanoseconds."""
    if all(isinstance(label, int) and label % _MINUTE == 0 for label in tasks):
        return [int(label) / (24 * 60 * _MINUTE) for label in tasks]
    return None


def file(header: bytes, numbers: bytes, version: int) -> Fields:
    """Convert the content of a file of format 1, 2 or 3."""
    fields = json.loads(header, object_hook=lambda found: dict(found.get("$pairs", found)))
    arrays = _split(np.frombuffer(numbers, "<f8"), _shapes(fields, version))
    fields |= arrays | {"rows": arrays["rows"].astype(np.intp)}
    fields["encoder"] = dict(fields)  # The header has the encoder's fields among its own.
    if axes := fields["link_axes"]:
        fields["links"] = {"groups": axes[0], "tasks": axes[1]} | _only(arrays, "strength", "flow")
    fields["baselines"] = [arrays[f"baseline {t}"] for t in range(len(fields["events"] or ()))] or None
    if training := fields.get("training"):
        training |= _only(arrays, "low", "high", "mean", "feature_moments")
        _decode_training(training, len(fields["tasks"]), len(arrays["feature_scale"]))
    settings = fields["settings"]
    settings["arguments"] = {name: _untagged(value) for name, value in settings["arguments"].items()}
    return _upgraded(fields, settings)


def _shapes(header: Fields, version: int) -> dict[str, tuple[int, ...]]:
    """Return the shapes of an old file's arrays, in the order in which they are stored."""
    tasks, outputs = len(header["tasks"]), int(header["outputs"])
    features = len(header["columns"]) + sum(len(levels) - 1 for levels in header["levels"].values())
    shapes: dict[str, tuple[int, ...]] = {
        "coef": (tasks, outputs, features),
        "intercept": (tasks, outputs),
        "pooled_coef": (outputs, features),
        "pooled_intercept": (outputs,),
        "rows": (tasks,),
        "task_scale": (tasks,),
        "feature_scale": (features,),
    }
    if header["fills"]:
        shapes["fill"] = (features,)
    if header["link_axes"]:
        groups, linked = map(len, header["link_axes"])
        shapes["strength"] = shapes["flow"] = (groups, linked, linked)
    shapes |= {f"baseline {t}": (2, int(count)) for t, count in enumerate(header["events"] or ())}
    if header.get("training"):
        shapes |= {"low": (features,), "high": (features,)}
        shapes |= {"mean": (features,)} if version > 2 else {"feature_moments": (2, features)}
    return shapes


def _split(numbers: Floats, shapes: dict[str, tuple[int, ...]]) -> dict[str, Floats]:
    sizes = [math.prod(shape) for shape in shapes.values()]
    if sum(sizes) != len(numbers):
        raise ValueError(f"it holds {len(numbers):,} numbers where its header needs {sum(sizes):,}")
    pieces = np.split(numbers.astype(np.float64), np.cumsum(sizes)[:-1])
    return {name: piece.reshape(shape) for (name, shape), piece in zip(shapes.items(), pieces, strict=True)}


def _decode_training(training: Fields, tasks: int, features: int) -> None:
    for name in "measured", "varied":
        bits = np.unpackbits(np.frombuffer(base64.b64decode(training[name], validate=True), np.uint8))
        training[name] = bits[: tasks * features].astype(bool).reshape(tasks, features)
    for name in "fingerprint", "panel_fingerprint":
        if sketch := training.get(name):
            sketch["bands"] = bytes.fromhex(sketch["bands"])
    training["outcome_moments"] = np.array(training["outcome_moments"], np.float64)


def _untagged(argument: Any) -> Any:
    """Undo the tags with which old files held the infinities and the mappings among the arguments."""
    if isinstance(argument, dict):
        return float(argument["float"]) if "float" in argument else dict(_untagged(argument["pairs"]))
    return [_untagged(item) for item in argument] if isinstance(argument, list) else argument


def estimator(state: Fields) -> Fields:
    """Take the model out of the state of an estimator that was pickled with its attributes."""
    fields = dict(vars(state.pop("_model")))
    for name in "encoder", "links", "training":
        fields[name] = fields.get(name) and dict(vars(fields[name]))
    fields["members"] = [_named(one, "name share loss left_out") for one in fields.get("members", ())]
    fields["panels"] = _named(fields.get("panels"), "features loss standard_error chosen")
    fields["response"] = _named(fields.get("response"), "link error power")
    if fields.get("pretrained_coef") is None and not isinstance(state["pretrained"], dict | None):
        fields["pretrained_coef"] = fields["pooled_coef"]  # It took the place of the pooled stage.
    names = state.get("feature_names_in_")
    settings = {
        "columns": state.pop("_columns", None if names is None else list(names)),
        "roles": state.pop("_roles"),
        "task_position": state.pop("_task_position", None),
    }
    return dict(to_plain(_upgraded(fields, settings)))


def _named(values: tuple[Any, ...] | None, names: str) -> Fields | None:
    return dict(zip(names.split(), values, strict=False)) if values else None


def _upgraded(old: Fields, settings: Fields) -> Fields:
    """Arrange the flat fields of an old model as a header of today."""
    same = _only(
        old,
        *("strategy", "penalty", "layout", "tasks", "lenders", "sources", "classes", "needs_offset", "rows"),
        *("coef", "intercept", "pooled_coef", "pooled_intercept", "task_scale", "feature_scale"),
        *("params", "results"),
    )
    schema = _only(old["encoder"], "columns", "named", "levels", "other_labels", "codes", "as_is")
    roles = {role: own for role, own in settings.pop("roles").items() if own is not None}
    return same | {
        "schema": schema | {"fill": old["encoder"].get("fill"), "roles": roles},
        "link": _link(old),
        "event": old.get("event"),
        "parts": _parts(old),
        "settings": settings,
    }


def _link(old: Fields) -> Fields:
    response = old.get("response") or {}
    return response | {
        "name": old["family"],
        "outcome": old["outcome"],
        "link": response.get("link") or USUAL_LINKS[old["outcome"]],
        "efron_ties": old["family"] == "cox-efron",
    }


def _parts(old: Fields) -> Fields:
    parts = {"transfers": old["links"]} if old.get("links") else {}
    if training := old.get("training"):
        parts["training"] = _training(training)
    if panels := old.get("panels"):
        arrays = {name: np.array(panels[name]) for name in ("features", "loss", "standard_error")}
        parts["panels"] = panels | arrays
    for was, name, field in _WRAPPED:
        if (value := old.get(was)) is not None and len(value):
            parts[name] = {field: value}
    if old["baselines"]:
        parts["baselines"] = {"by_task": _hazards(old), "late_entry": old.get("late_entry", False)}
        if not old.get("durations_in_days"):
            parts[Nanoseconds.name] = {}
    return parts


def _hazards(old: Fields) -> list[Floats]:
    """End each baseline with its task's follow-up, which only format 3 has stored."""
    baselines = old["baselines"]
    ends = (old.get("training") or {}).get("follow_up") or [np.nan] * len(baselines)
    return [
        Baselines.ended(own, _evident_end(own, baselines[-1]) if np.isnan(end) else end)
        for own, end in zip(baselines, ends, strict=True)
    ]


def with_evident_ends(hazards: list[Floats]) -> list[Floats]:
    """Correct the ends of the hazards from summaries of format 1, which did not tell the follow-up."""
    return [Baselines.ended(own[:, :-1], _evident_end(own[:, :-1], hazards[-1][:, :-1])) for own in hazards]


def _evident_end(own: Floats, pooled: Floats) -> float:
    """Return the time by which a task's follow-up must have ended.

    The baseline's last step is at least one over the size of its risk set. Had those rows been followed on,
    they would have had events in proportion to the pooled hazard, which past its end keeps its mean rate.
    """
    times, levels = pooled
    if not own.size or not (passed := levels[times <= own[0, -1]]).size:
        return float(np.r_[own[0], times, 0].max())
    last_share = -np.expm1(np.r_[-np.inf, own[1]][-2] - own[1, -1])
    enough = passed[-1] + np.log1p(_MISSED_EVENTS * last_share)
    later = times[levels > enough]
    return float(max(later[0] if later.size else times[-1] * np.exp(enough - levels[-1]), own[0, -1]))


_WRAPPED = (
    ("members", "members", "members"),
    ("rescaling", "scales", "by_task"),
    ("recalibrated", "recalibrations", "by_task"),
    ("extras", "extras", "values"),
    ("pretrained_coef", "lent", "coef"),
)
"""Each of these fields of an old model became the only field of a part: its name, the part's, the field's."""


def _training(old: Fields) -> Fields:
    if "feature_moments" in old:  # Format 2 had exact ranges and products with y, which can give rows away.
        old["mean"] = old.pop("feature_moments")[0].copy()
        old["low"], old["high"] = rounded_outward(old["low"], old["high"])
    return {name: value for name, value in old.items() if name != "follow_up"}  # The baselines have it.


def _only(fields: Fields, *names: str) -> Fields:
    return {name: fields[name] for name in names if name in fields}


class _Record:
    """An old dataclass, of which only the state matters."""


class _Tuple(tuple[Any, ...]):
    """An old named tuple, likewise."""

    def __new__(cls, *values: Any) -> "_Tuple":
        return super().__new__(cls, values)


_IN_A_MODEL: dict[str, dict[str, type]] = {
    "_model": {"Model": _Record, "Links": _Record},
    "_model.model": {"Links": _Record, "Factors": Factors, "Recalibration": Recalibration},
    "_model.training": {"Training": _Record},
    "_input.features": {"Encoder": _Record},
    "_interfaces.fit": {"Member": _Tuple, "Panels": _Tuple},
    "_interfaces.response": {"Response": _Tuple},
}
"""The classes inside a pickled model, by their old modules."""

_MOVED = {
    "kinlasso._comparison": "kinlasso._analysis.comparison",
    "kinlasso._regularization_path": "kinlasso._analysis.regularization_path",
    "kinlasso._setting": "kinlasso.theory._setting",
}
"""The classes of the other modules that are gone are in `kinlasso.plugin`."""

_BUILT_IN: dict[str, Callable[[Fields], str]] = {
    "Auto": lambda state: "auto",
    "DataShared": lambda state: "data-shared",
    "Gamtl": lambda state: "gamtl-signed" if state["signed"] else "gamtl" if state["by_group"] else "amtl",
    "Mtfl": lambda state: "mtfl",
    "Mtrl": lambda state: "mtrl",
    "Together": lambda state: "multitask-lasso" if state["penalty"] == "multitask" else "mt-sgl",
}
"""For each class that a built-in strategy once had, the name of the strategy in a pickled state."""


def accept(job: Any) -> Any:
    """Stand in for a requirement that the hierarchical model now sees to itself."""
    return job


def hand_to_auto(job: Any) -> Any:
    """Stand in for the `instead` of an old `auto`, so that today's does its work."""
    return registry().resolve("strategy", "auto")


_IN_A_STRATEGY = {"unbounded": accept, "several_lend": accept, "two_stage_if_asked": hand_to_auto}
"""The functions that the objects `auto` and `hierarchical` held. Pickled again, they name the stand-ins."""


def provide_classes() -> None:
    """Put a stand-in wherever a pickled model names a class that is no longer there."""
    for name, classes in _IN_A_MODEL.items():
        try:
            module = importlib.import_module(f"kinlasso.{name}")
        except ModuleNotFoundError:
            module = sys.modules[f"kinlasso.{name}"] = ModuleType(f"kinlasso.{name}")
        vars(module).update(classes | vars(module))


def find(module: str, name: str) -> Any:
    """Return what stands for a class or a function that is gone."""
    provide_classes()
    if name == "HeldOut":  # An old result prints from these rows, but is not measured again.
        return _Record
    home = importlib.import_module(_MOVED.get(module, "kinlasso.plugin"))
    if name == "CommonPosterior":  # It only ever had one candidate to weigh.
        return home.Best
    if name in _IN_A_STRATEGY:
        return _IN_A_STRATEGY[name]
    if name == "TwoStage" or name in _BUILT_IN:
        return type(name, (home.Recipe,), {"__setstate__": _wake_as_strategy})
    return getattr(home, name)


def _wake_as_strategy(self: Any, state: Fields) -> None:
    """Turn an instance of a class that is gone into the strategy that does the same today."""
    plugin = importlib.import_module("kinlasso.plugin")
    if name := _BUILT_IN.get(type(self).__name__):
        (strategy,) = plugin.registered("strategy", [name(state)]).values()
    else:
        same = _only(state, "about", "mechanisms", "penalty", "derive")
        selector = plugin.Best(each_task=state["each_task"])
        strategy = plugin.Recipe(space=state["settings"], selector=selector, **same)
    vars(self).update(vars(strategy))
    object.__setattr__(self, "__class__", type(strategy))
