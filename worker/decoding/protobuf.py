"""Reads Protobuf with the descriptors that it was written with, so that it needs no generated code."""

from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from io import BytesIO
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 - loads the files that serializers never register
import numpy as np
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError, Message

from worker.decoding.plan import Plan
from worker.decoding.protobuf_plan import AS_IN_JSON, DECIMAL, WRAPPERS, is_map, protobuf_plan
from worker.decoding.scanning import Flags, end_to_end, spans_of
from worker.decoding.schema_registry import WriterSchema
from worker.events.paths import Tree
from worker.events.records import Records

_DEEPEST_MESSAGE = 32


class Reader:
    def __init__(self, writer: WriterSchema) -> None:
        self._pool = descriptor_pool.DescriptorPool()  # One for each schema: its versions use the same names.
        self._root = _add(self._pool, "crad/event.proto", b64decode(writer.text), writer.references)
        self._types: dict[tuple[int, ...], type[Message]] = {}

    def read(self, payload: bytes) -> object:
        source = BytesIO(payload)
        return _plain(self._type(source).FromString(source.read()))

    def head(self, payload: bytes) -> bytes | None:
        with suppress(ValueError, IndexError):
            self._type(source := BytesIO(payload))
            return payload[: source.tell()]
        return None

    def plan(self, head: bytes, wanted: Tree) -> Plan:
        kind = self._type(BytesIO(head))
        return protobuf_plan(kind.DESCRIPTOR, wanted)._replace(sound=partial(_sound, kind))

    def _type(self, source: BytesIO) -> type[Message]:
        indexes = tuple(_indexes(source)) or (0,)
        if indexes not in self._types:
            names, messages = [self._root.package], self._root.message_type
            for index in indexes:
                names.append(messages[index].name)
                messages = messages[index].nested_type
            described = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
            self._types[indexes] = message_factory.GetMessageClass(described)
        return self._types[indexes]


def _sound(kind: type[Message], payloads: Records) -> Flags | bool:
    """Messages that are made of whole fields are, end to end, one message. So one call of the library checks all."""
    try:
        kind.FromString(end_to_end(payloads.data, spans_of(payloads)).tobytes())
    except DecodeError:
        if len(payloads) == 1:
            return False
        sound, half = np.empty(len(payloads), np.bool_), len(payloads) // 2
        sound[:half], sound[half:] = _sound(kind, payloads[:half]), _sound(kind, payloads[half:])
        return sound
    return True


def _add(pool: Any, name: str, serialized: bytes, references: dict[str, str]) -> FileDescriptorProto:
    file = FileDescriptorProto.FromString(serialized)
    file.name = name
    for needed in file.dependency:
        try:
            pool.FindFileByName(needed)
        except KeyError:
            given = references.get(needed)
            found = b64decode(given) if given else descriptor_pool.Default().FindFileByName(needed).serialized_pb
            _add(pool, needed, found, references)
    pool.Add(file)
    return file


def _indexes(source: BytesIO) -> Iterator[int]:
    """Which of the file's messages this is: a count, and then its place at each level."""
    count = _zigzag(source)
    if count > _DEEPEST_MESSAGE:
        raise ValueError("its message indexes are malformed")
    return (_zigzag(source) for _ in range(count))


def _zigzag(source: BytesIO) -> int:
    value = 0
    for shift in range(0, 35, 7):
        (byte,) = source.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80 and not value & 1:
            return value >> 1
    raise ValueError("its message indexes are malformed")


def _plain(message: Any) -> object:
    """A field that cannot tell unset from zero has its zero; any other that is unset is left out."""
    kind = message.DESCRIPTOR
    if kind.full_name in AS_IN_JSON:
        with suppress(ValueError, json_format.Error):  # A time past the calendar must not spoil the other fields.
            return json_format.MessageToDict(message)
    if kind.file.name == WRAPPERS:
        return message.value
    if kind.full_name == DECIMAL:
        return Decimal(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}")
    present = (field for field in kind.fields if not field.has_presence or message.HasField(field.name))
    return {field.name: _field(field, getattr(message, field.name)) for field in present}


def _field(field: Any, value: Any) -> object:
    if not field.is_repeated:
        return _single(field, value)
    if is_map(field):
        keys = (key for key in value if not isinstance(key, bytes))  # proto2 lets a key be damaged text.
        return {str(key): _single(field.message_type.fields_by_name["value"], value[key]) for key in keys}
    return [_single(field, each) for each in value]


def _single(field: Any, value: Any) -> object:
    if field.enum_type and (named := field.enum_type.values_by_number.get(value)):
        return named.name
    return _plain(value) if field.message_type else value
