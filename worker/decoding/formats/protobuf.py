"""Reads Protobuf with the descriptors that it was written with, so that it needs no generated code."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.message import Message
from kafka.record.util import decode_varint, size_of_varint

from worker.decoding.formats import protobuf_schema
from worker.decoding.formats.protobuf_batch import AS_IN_JSON, DECIMAL, WRAPPERS, ProtobufBatchReader, is_map
from worker.decoding.schema_registry import WriterSchema
from worker.events.paths import Tree

_DEEPEST_MESSAGE = 32


class ProtobufReader:
    def __init__(self, writer: WriterSchema) -> None:
        self._pool, self._root = protobuf_schema.load(writer)
        self._types: dict[tuple[int, ...], type[Message]] = {}

    def read(self, payload: bytes) -> object:
        indexes, size = _indexes(payload)
        return _plain(self._type(indexes).FromString(payload[size:]))

    def prefix(self, payload: bytes) -> bytes | None:
        """Only in its shortest spelling, or each record of a batch could need a reader of its own."""
        with suppress(ValueError, IndexError):
            indexes, size = _indexes(payload)
            self._type(indexes)
            return payload[:size] if size == 1 + sum(map(size_of_varint, indexes)) else None
        return None

    def batch_reader(self, prefix: bytes, wanted: Tree) -> ProtobufBatchReader:
        return ProtobufBatchReader(self._type(_indexes(prefix)[0]).DESCRIPTOR, wanted)

    def _type(self, indexes: tuple[int, ...]) -> type[Message]:
        if indexes not in self._types:
            names, messages = [self._root.package], self._root.message_type
            for index in indexes or (0,):
                names.append(messages[index].name)
                messages = messages[index].nested_type
            described = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
            self._types[indexes] = message_factory.GetMessageClass(described)
        return self._types[indexes]


def _indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the file's messages this is, by its place at each level; and how many bytes say so."""
    count, size = decode_varint(payload)
    indexes = []
    for _ in range(min(count, _DEEPEST_MESSAGE)):
        index, size = decode_varint(payload, size)
        indexes.append(index)
    if len(indexes) != count or min(indexes, default=0) < 0:
        raise ValueError("its message indexes are malformed")
    return tuple(indexes), size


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
