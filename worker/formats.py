"""Reads what crad stored. Every stored record has a `schema_version`, so that a newer one is refused, not misread."""

from types import ModuleType
from typing import TypeVar

import msgspec

from worker.errors import CradError


class Versioned(msgspec.Struct, kw_only=True):
    schema_version: int = 1


Stored = TypeVar("Stored", bound=Versioned)

_NEWEST = Versioned().schema_version


class DamagedError(CradError):
    """The bytes are not what crad wrote."""


def read_stored(data: bytes, kind: type[Stored], what: str, codec: ModuleType = msgspec.msgpack) -> Stored:
    try:
        stored: Stored = codec.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        _refuse_newer(_version(data, codec), what)
        raise DamagedError(f"this is not {what}: {error}") from error
    _refuse_newer(stored.schema_version, what)
    return stored


def _version(data: bytes, codec: ModuleType) -> int:
    try:
        return int(codec.decode(data, type=Versioned).schema_version)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return _NEWEST


def _refuse_newer(version: int, what: str) -> None:
    if version > _NEWEST:
        raise CradError(f"{what} has version {version}, newer than this crad reads; upgrade crad")
