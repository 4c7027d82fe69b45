"""The model file: a prefix, a JSON header and raw numbers, under one checksum. See docs/model-format.md.

The file stores no shapes. They follow from the header's names, so the numbers cannot disagree with them.

To add an optional field, give it the same default in `Model` and in `_Header`. It is then written only where
it has another value, and files without it still open.
"""

import base64
import hashlib
import json
import math
import os
import struct
import zlib
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from kinlasso._data.arrays import Bools, Floats
from kinlasso._errors import InputError
from kinlasso._input.features import Encoder
from kinlasso._input.labels import Label, Layout
from kinlasso._input.limits import check_limit
from kinlasso._interfaces.fit import Member, Panels
from kinlasso._interfaces.response import Response
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.atomic import write_atomically
from kinlasso._model.fingerprint import BANDS, Fingerprint
from kinlasso._model.model import Factors, Links, Model, Recalibration
from kinlasso._model.training import Training, without_products

MAGIC = b"KINLASSO"
FORMAT = 3
_PREFIX = struct.Struct("<8sIQQ")  # magic, format, bytes of header, bytes of numbers
_DIGEST = hashlib.sha256().digest_size
_PAIRS = "$pairs"
_SKETCHES = "fingerprint", "panel_fingerprint"

Shape = tuple[int, ...]


class _Panels(BaseModel):
    """The fields of `Panels`, with lists for arrays."""

    model_config = ConfigDict(extra="forbid")

    features: list[NonNegativeInt]
    loss: list[float]
    standard_error: list[float]
    chosen: NonNegativeInt

    def fit_within(self, columns: int) -> bool:
        """Tell whether the panels are complete and in order, and use no more columns than there are."""
        complete = self.chosen < len(self.features) == len(self.loss) == len(self.standard_error)
        return complete and self.features == sorted(self.features) and self.features[-1] <= columns

    def as_arrays(self) -> Panels:
        return Panels(
            np.array(self.features), np.array(self.loss), np.array(self.standard_error), self.chosen
        )


class _Fingerprint(BaseModel):
    """The fields of `Fingerprint`, with its bands in hexadecimal."""

    model_config = ConfigDict(extra="forbid")

    rows: PositiveInt
    twins: NonNegativeInt
    bands: str = Field(pattern="^[0-9a-f]*$", min_length=2 * BANDS, max_length=2 * BANDS)
    check: tuple[int, ...] = Field(min_length=8, max_length=8)

    def with_bytes(self) -> Fingerprint:
        return Fingerprint(self.rows, self.twins, bytes.fromhex(self.bands), self.check)


class _Training(BaseModel):
    """The fields of `Training` that are not among the numbers, with its flags as bits in Base64."""

    model_config = ConfigDict(extra="forbid")

    outcome_names: tuple[str, ...]
    events: tuple[NonNegativeInt, ...] | None
    filled: dict[str, NonNegativeInt]
    left_out_rows: dict[str, NonNegativeInt]
    measured: str
    varied: str
    outcome_moments: list[float]
    grouped: bool = False
    groups_column: str | None = None
    weight_kind: Literal["sampling", "counts"] | None = None
    follow_up: tuple[float, ...] | None = None
    fingerprint: _Fingerprint | None = None
    panel_fingerprint: _Fingerprint | None = None

    @classmethod
    def fields_of(cls, training: Training) -> dict[str, Any]:
        bits = {name: np.packbits(getattr(training, name)).tobytes() for name in ("measured", "varied")}
        plain = {name: getattr(training, name) for name in cls.model_fields}
        for name in _SKETCHES:
            plain[name] = (own := plain[name]) and vars(own) | {"bands": own.bands.hex()}
        return plain | {name: base64.b64encode(packed).decode() for name, packed in bits.items()}

    def with_arrays(self, arrays: dict[str, Floats]) -> Training:
        tasks, _, features = arrays["coef"].shape

        def flags(text: str) -> Bools:
            bits = np.unpackbits(np.frombuffer(base64.b64decode(text, validate=True), np.uint8))
            return bits[: tasks * features].astype(bool).reshape(tasks, features)

        parts: dict[str, Any] = vars(self) | {name: arrays[name] for name in ("low", "high")}
        parts |= {"measured": flags(self.measured), "varied": flags(self.varied)}
        parts["outcome_moments"] = np.array(self.outcome_moments)
        parts |= {name: parts[name] and parts[name].with_bytes() for name in _SKETCHES}
        if "mean" in arrays:
            return Training(**parts, mean=arrays["mean"])
        return Training(**without_products(parts | {"feature_moments": arrays["feature_moments"]}))


class _Header(BaseModel):
    """The header holds all of a model except its arrays."""

    model_config = ConfigDict(extra="forbid")

    outcome: Outcome
    family: str
    strategy: str
    penalty: str
    layout: Layout
    tasks: tuple[Label, ...]
    lenders: tuple[Label, ...]
    sources: tuple[Label, ...] | None
    classes: tuple[Label, ...] | None
    needs_offset: bool
    params: dict[str, float | dict[Label, float]]
    results: dict[str, list[Any]]

    columns: tuple[str, ...]
    named: bool
    levels: dict[str, tuple[str, ...]]
    fills: bool
    outputs: NonNegativeInt
    link_axes: tuple[tuple[str, ...], tuple[Label, ...]] | None
    events: tuple[NonNegativeInt, ...] | None
    settings: dict[str, Any]

    other_labels: tuple[str, ...] = ()
    codes: tuple[tuple[str, float], ...] = ()
    as_is: tuple[str, ...] = ()
    members: tuple[Member, ...] = ()
    panels: _Panels | None = None
    rescaling: dict[Label, Factors] | None = None
    durations_in_days: bool = False
    late_entry: bool = False
    training: _Training | None = None
    recalibrated: dict[Label, Recalibration] | None = None
    response: Response = Response()
    extras: dict[str, Any] | None = None
    event: Label | None = None

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        classes, rescaled = len(self.classes or ()), self.rescaling or {}
        rules = {
            "tasks": 0 < len(self.tasks) == len(set(self.tasks)),
            "columns": 0 < len(self.columns) == len(set(self.columns)),
            "labels": set(self.other_labels) <= set(self.columns)
            if self.named
            else len(self.other_labels) in (0, len(self.columns)),
            "levels": self.levels.keys() <= set(self.columns) and (self.fills or not self.levels),
            "codes": all(name in self.columns and self.levels.get(name) != () for name, _ in self.codes),
            "classes": (classes > 0) == (self.outcome in ("binary", "classes")),
            "events and classes": self.event is None or self.event in (self.classes or ()),
            "outputs": self.outputs == (classes if self.outcome == "classes" else 1),
            "events": len(self.events or ()) == (len(self.tasks) + 1) * (self.outcome == "survival"),
            "results": len(set(map(len, self.results.values()))) <= 1,
            "members": all(0 <= round(member.share, 9) <= 1 for member in self.members),
            "panels": self.panels is None or self.panels.fit_within(len(self.columns)),
            "rescaling factors": rescaled.keys() <= {*self.tasks, *self.lenders}
            and all(0 < factor < math.inf for own in rescaled.values() for factor in own),
            "training events": self.training is None
            or self.training.events is None
            or len(self.training.events) == len(self.tasks),
            "times of follow-up": self.training is None
            or self.training.follow_up is None
            or len(self.training.follow_up) == len(self.events or ()),
            "recalibrations": all(
                task in self.tasks and len(own.shift) == self.outputs
                for task, own in (self.recalibrated or {}).items()
            ),
        }
        if broken := [name for name, holds in rules.items() if not holds]:
            raise ValueError(f"its {broken[0]} do not fit the rest")
        return self

    def shapes(self, version: int = FORMAT) -> dict[str, Shape]:
        """Return the arrays' shapes, in the order in which the arrays are stored."""
        tasks = len(self.tasks)
        features = len(self.columns) + sum(len(levels) - 1 for levels in self.levels.values())
        shapes: dict[str, Shape] = {
            "coef": (tasks, self.outputs, features),
            "intercept": (tasks, self.outputs),
            "pooled_coef": (self.outputs, features),
            "pooled_intercept": (self.outputs,),
            "rows": (tasks,),
            "task_scale": (tasks,),
            "feature_scale": (features,),
        }
        if self.fills:
            shapes["fill"] = (features,)
        if self.link_axes:
            groups, linked = map(len, self.link_axes)
            shapes["strength"] = shapes["flow"] = (groups, linked, linked)
        shapes |= {f"baseline {t}": (2, count) for t, count in enumerate(self.events or ())}
        if self.training:
            shapes |= {"low": (features,), "high": (features,)}
            shapes |= {"mean": (features,)} if version > 2 else {"feature_moments": (2, features)}
        return shapes


def write(model: Model, settings: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Save a model and the settings that it was fitted with. A failure leaves any previous file intact."""
    encoder, links = model.encoder, model.links
    fields = {name: value for name, value in vars(model).items() if name in _Header.model_fields} | {
        "columns": encoder.columns,
        "named": encoder.named,
        "other_labels": encoder.other_labels,
        "codes": encoder.codes,
        "as_is": encoder.as_is,
        "levels": encoder.levels,
        "fills": encoder.fill is not None,
        "outputs": model.coef.shape[1],
        "link_axes": links and (links.groups, links.tasks),
        "events": model.baselines and [baseline.shape[1] for baseline in model.baselines],
        "settings": settings,
        "training": model.training and _Training.fields_of(model.training),
    }
    fields = {name: value for name, value in fields.items() if not _is_default(name, value)}
    arrays = vars(model) | {"fill": encoder.fill} | (vars(links) if links else {})
    arrays |= {f"baseline {t}": baseline for t, baseline in enumerate(model.baselines or ())}
    arrays |= vars(model.training) if model.training else {}
    header = json.dumps(_jsonable(fields)).encode()
    numbers = b"".join(
        np.asarray(arrays[name], "<f8").reshape(shape).tobytes()
        for name, shape in _parse(header).shapes().items()
    )
    _check_sizes(len(header), len(numbers), "The model")
    content = _PREFIX.pack(MAGIC, FORMAT, len(header), len(numbers)) + zlib.compress(header + numbers, 1)
    write_atomically(path, content + hashlib.sha256(content).digest())


def read(path: str | os.PathLike[str]) -> tuple[Model, dict[str, Any]]:
    """Return the model in a file, and its settings."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        prefix = file.read(_PREFIX.size)
        if not prefix.startswith(MAGIC):
            raise InputError(f"{name} is {'not a kinlasso model file' if prefix else 'empty'}.")
        _, version, header_size, numbers_size = _PREFIX.unpack(prefix.ljust(_PREFIX.size, b"\0"))
        if version > FORMAT:
            raise InputError(
                f"{name} has model format {version}, and this kinlasso reads up to {FORMAT}."
                " Upgrade kinlasso."
            )
        _check_sizes(header_size, numbers_size, name)
        check_limit("model bytes", os.fstat(file.fileno()).st_size, name)
        rest = file.read()
    if hashlib.sha256(prefix + rest[:-_DIGEST]).digest() != rest[-_DIGEST:]:
        raise InputError(
            f"{name} is truncated or damaged: its checksum does not match. Copy or fit it again."
        )
    try:
        body = zlib.decompressobj().decompress(rest[:-_DIGEST], header_size + numbers_size + 1)
        header = _parse(body[:header_size])
        arrays = _split(np.frombuffer(body, "<f8", offset=header_size), header.shapes(version))
        return _assemble(header, arrays), header.settings
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "header"
        if first["type"] == "extra_forbidden":
            raise InputError(
                f"{name} has a field that this kinlasso does not know, {place!r}. Upgrade kinlasso."
            ) from error
        raise InputError(f"{name} is not a valid model file ({place}: {first['msg']}).") from error
    except (ValueError, TypeError, RecursionError, zlib.error) as error:
        raise InputError(f"{name} is not a valid model file ({error}).") from error


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Tell whether a file starts as a model file does."""
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _is_default(name: str, value: Any) -> bool:
    return bool(value == _Header.model_fields[name].default)


def _check_sizes(header: int, numbers: int, where: str) -> None:
    check_limit("model header bytes", header, where)
    check_limit("model bytes", header + numbers, where)


def _split(numbers: Floats, shapes: dict[str, Shape]) -> dict[str, Floats]:
    sizes = [math.prod(shape) for shape in shapes.values()]
    if sum(sizes) != len(numbers):
        raise ValueError(f"it holds {len(numbers):,} numbers where its header needs {sum(sizes):,}")
    parts = np.split(numbers.astype(np.float64), np.cumsum(sizes)[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def _assemble(header: _Header, arrays: dict[str, Floats]) -> Model:
    for name in ("coef", "intercept", "rows"):
        if not np.isfinite(arrays[name]).all():
            raise ValueError(f"its {name} is not finite")
    parts: dict[str, Any] = {
        "rows": arrays["rows"].astype(np.intp),
        "encoder": Encoder(
            header.columns,
            header.named,
            header.levels,
            arrays.get("fill"),
            header.other_labels,
            header.codes,
            header.as_is,
        ),
        "links": header.link_axes and Links(*header.link_axes, arrays["strength"], arrays["flow"]),
        "baselines": header.events and tuple(arrays[f"baseline {t}"] for t in range(len(header.events))),
        "panels": header.panels and header.panels.as_arrays(),
        "training": header.training and header.training.with_arrays(arrays),
        "pretrained_coef": None,
    }
    known: dict[str, Any] = vars(header) | arrays | parts
    return Model(**{name: known[name] for name in Model.__dataclass_fields__})


def _jsonable(value: Any) -> Any:
    """JSON's keys are text, so a mapping by other labels is written as a list of pairs."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Member | Panels | Factors | Recalibration | Response):
        return _jsonable(value._asdict())
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    if all(isinstance(key, str) and key != _PAIRS for key in value):
        return {key: _jsonable(item) for key, item in value.items()}
    return {_PAIRS: _jsonable(list(value.items()))}


def _parse(header: bytes) -> _Header:
    fields = json.loads(header, object_hook=lambda found: dict(found.get(_PAIRS, found)))
    return _Header.model_validate(fields)
