"""The model file: a prefix, a JSON header and raw numbers, under one checksum. See docs/model-format.md.

The header is the model's own tree of records, in which each array is replaced by its type and its shape. So
this module knows no field of any part.
"""

import hashlib
import io
import json
import math
import os
import struct
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from kinlasso._errors import InputError
from kinlasso._input.limits import check_limit
from kinlasso._interfaces.part import Parts
from kinlasso._interfaces.plain import from_plain, to_plain
from kinlasso._model import released
from kinlasso._model.atomic import write_atomically
from kinlasso._model.model import Model

MAGIC = b"KINLASSO"
FORMAT = 4
_PREFIX = struct.Struct("<8sIQQ")  # magic, format, bytes of header, bytes of numbers
_DIGEST = hashlib.sha256().digest_size
_TYPES = {"float": "<f8", "int": "<i8", "bool": "?"}
_TYPE_OF_KIND = {"f": "float", "i": "int", "u": "int", "b": "bool"}
_MALFORMED = AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError, zlib.error
"""What reading raises if a file has a valid checksum, but was not written by kinlasso."""


def write(model: Model, settings: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Save a model and the settings that it was fitted with. A failure leaves any previous file intact."""
    content = to_bytes(model, settings)
    _check_prefix(content, "The model")
    write_atomically(path, content)


def read(path: str | os.PathLike[str]) -> tuple[Model, dict[str, Any]]:
    """Return the model in a file, and its settings."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        prefix = file.read(_PREFIX.size)
        _check_prefix(prefix, name)
        check_limit("model bytes", os.fstat(file.fileno()).st_size, name)
        return from_bytes(prefix + file.read(), name)


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Tell whether a file starts as a model file does."""
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def to_bytes(model: Model, settings: Mapping[str, Any]) -> bytes:
    """Return the content of a model's file, once it is known to open."""
    tree = to_plain(model) | {"parts": model.parts._to_plain(), "settings": to_plain(settings)}
    numbers = io.BytesIO()
    header = json.dumps(_tagged(tree, numbers)).encode()
    content = _PREFIX.pack(MAGIC, FORMAT, len(header), numbers.tell())
    content += zlib.compress(header + numbers.getvalue(), 1)
    content += hashlib.sha256(content).digest()
    from_bytes(content, "What would be saved")  # A plugin's part may break its own annotations.
    return content


def from_bytes(content: bytes, name: str) -> tuple[Model, dict[str, Any]]:
    """Return the model and the settings in the content of a file, which errors call `name`."""
    if hashlib.sha256(content[:-_DIGEST]).digest() != content[-_DIGEST:]:
        raise InputError(
            f"{name} is truncated or damaged: its checksum does not match. Copy or fit it again."
        )
    _, version, header_size, numbers_size = _PREFIX.unpack_from(content)
    _check_version(version, name)
    try:
        packed = content[_PREFIX.size : -_DIGEST]
        body = zlib.decompressobj().decompress(packed, header_size + numbers_size + 1)
        header, numbers = body[:header_size], body[header_size:]
        return from_tree(_parse(header, numbers) if version > 3 else released.file(header, numbers, version))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][1:])) or "header"
        if first["type"] == "unexpected_keyword_argument":
            raise InputError(
                f"{name} has a field that this kinlasso does not know, {place!r}. Upgrade kinlasso."
            ) from error
        raise InputError(f"{name} is not a valid model file ({place}: {first['msg']}).") from error
    except _MALFORMED as error:
        raise InputError(f"{name} is not a valid model file ({error}).") from error


def from_tree(tree: dict[str, Any]) -> tuple[Model, dict[str, Any]]:
    """Return the model and the settings in a header with its arrays, once they are found to be whole."""
    parts, settings = Parts._of(tree.pop("parts")), dict(tree.pop("settings"))
    model = replace(from_plain(Model, tree), parts=parts)
    model.check()
    return model, settings


def _check_prefix(content: bytes, name: str) -> None:
    """Refuse a foreign or oversized file before any more of it is read."""
    if not content.startswith(MAGIC):
        raise InputError(f"{name} is {'not a kinlasso model file' if content else 'empty'}.")
    _, version, header_size, numbers_size = _PREFIX.unpack_from(content.ljust(_PREFIX.size, b"\0"))
    _check_version(version, name)
    check_limit("model header bytes", header_size, name)
    check_limit("model bytes", header_size + numbers_size, name)


def _check_version(version: int, name: str) -> None:
    if version > FORMAT:
        raise InputError(
            f"{name} has model format {version}, and this kinlasso reads up to {FORMAT}. Upgrade kinlasso."
        )


def _tagged(value: Any, numbers: io.BytesIO) -> Any:
    """Replace what JSON lacks by tagged objects, and append the arrays to `numbers` in the same order."""
    if isinstance(value, np.ndarray) and (kind := _TYPE_OF_KIND.get(value.dtype.kind)):
        numbers.write(value.astype(_TYPES[kind], copy=False).tobytes())
        return {"$array": [kind, *value.shape]}
    if isinstance(value, bytes):
        return {"$bytes": value.hex()}
    if isinstance(value, list):
        return [_tagged(item, numbers) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _tagged(item, numbers) for key, item in value.items()}
        return {"$pairs": _tagged([[to_plain(key), item] for key, item in value.items()], numbers)}
    if isinstance(value, str | int | float | None):
        return value
    raise InputError(
        f"The model cannot be saved, as one of its parts holds {value!r}. A part may hold numbers, text,"
        " bytes and arrays of numbers, in tuples, lists, mappings and dataclasses."
    )


def _parse(header: bytes, numbers: bytes) -> dict[str, Any]:
    """Undo `_tagged`."""
    stream = io.BytesIO(numbers)

    def untagged(found: dict[str, Any]) -> Any:
        match found:
            case {"$array": [kind, *shape]}:
                dtype = np.dtype(_TYPES[kind])
                size = dtype.itemsize * math.prod(map(int, shape))
                return np.frombuffer(stream.read(size), dtype).reshape(shape).astype(kind)
            case {"$bytes": digits}:
                return bytes.fromhex(digits)
            case {"$pairs": pairs}:
                return {tuple(key) if isinstance(key, list) else key: item for key, item in pairs}
        return found

    tree = dict(json.loads(header, object_hook=untagged))
    if stream.read(1):
        raise ValueError("it holds more numbers than its header needs")
    return tree
