"""Reads what crad stored. Every stored record has a `schema_version`, so that a newer one is refused, not misread."""

from functools import cache
from types import ModuleType

import msgspec

from worker.errors import CradError

_UNREADABLE = (msgspec.DecodeError, RecursionError, UnicodeError)


class Versioned(msgspec.Struct, kw_only=True):
    """To give one kind of record a new version, give it another default."""

    schema_version: int = 1


class DamagedError(CradError):
    """The bytes are not what crad wrote."""


class NewerError(CradError):
    """A later release wrote it. Unlike damage, it must be neither passed over nor replaced."""


def read_stored[Stored: Versioned](
    data: bytes, kind: type[Stored], what: str, codec: ModuleType = msgspec.msgpack
) -> Stored:
    try:
        stored: Stored = codec.decode(data, type=kind)
    except _UNREADABLE as error:
        refuse_newer(what, _version(data, codec), newest_version(kind))
        raise DamagedError(f"this is not {what}: {error}") from error
    refuse_newer(what, stored.schema_version, newest_version(kind))
    return stored


def refuse_newer(what: str, version: int, newest: int) -> None:
    if version > newest:
        raise NewerError(f"{what} has version {version}, newer than this crad reads; upgrade crad")


def _version(data: bytes, codec: ModuleType) -> int:
    try:
        return int(codec.decode(data, type=Versioned).schema_version)
    except _UNREADABLE:
        return 0


@cache
def newest_version(kind: type[Versioned]) -> int:
    return int(next(each.default for each in msgspec.structs.fields(kind) if each.name == "schema_version"))
