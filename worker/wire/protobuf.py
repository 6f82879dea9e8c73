"""Reads Protobuf with the descriptors that it was written with, so that it needs no generated code."""

from base64 import b64decode
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from io import BytesIO
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 - loads the files that serializers never register
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import Message

from worker.wire.registry import WriterSchema

_DEEPEST_MESSAGE = 32
_AS_IN_JSON = {f"google.protobuf.{name}" for name in ("Timestamp", "Duration", "Struct", "Value", "ListValue")}
_WRAPPERS = "google/protobuf/wrappers.proto"


def reader(writer: WriterSchema) -> Callable[[bytes], object]:
    pool = descriptor_pool.DescriptorPool()  # One for each schema: its versions use the same names.
    root = _add(pool, "crad/event.proto", b64decode(writer.text), writer.references)

    @lru_cache(maxsize=256)
    def message_type(indexes: tuple[int, ...]) -> type[Message]:
        names, messages = [root.package], root.message_type
        for index in indexes:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(filter(None, names))))

    def read(payload: bytes) -> object:
        source = BytesIO(payload)
        indexes = tuple(_indexes(source)) or (0,)
        return _plain(message_type(indexes).FromString(source.read()))

    return read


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
    if kind.full_name in _AS_IN_JSON:
        return json_format.MessageToDict(message)
    if kind.file.name == _WRAPPERS:
        return message.value
    if kind.full_name == "confluent.type.Decimal":
        return Decimal(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}")
    present = (field for field in kind.fields if not field.has_presence or message.HasField(field.name))
    return {field.name: _field(field, getattr(message, field.name)) for field in present}


def _field(field: Any, value: Any) -> object:
    if not field.is_repeated:
        return _single(field, value)
    if field.message_type and field.message_type.GetOptions().map_entry:
        return {str(key): _single(field.message_type.fields_by_name["value"], value[key]) for key in value}
    return [_single(field, each) for each in value]


def _single(field: Any, value: Any) -> object:
    if field.enum_type and (named := field.enum_type.values_by_number.get(value)):
        return named.name
    return _plain(value) if field.message_type else value
