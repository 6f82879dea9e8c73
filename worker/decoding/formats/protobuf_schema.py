"""Loads a writer's Protobuf schema with its imports. A registry gives each file as source text or as a descriptor."""

import re
import subprocess
import sys
from base64 import b64decode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 - loads the files that serializers never register
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

from worker.decoding.schema_registry import WriterSchema

_ROOT = "crad/event.proto"
_COMPILE_SECONDS = 30
_IMPORT = re.compile(r"""\bimport\s*(?:public|weak)?\s*["']([^"']+)["']""")
# A registry prints this for a map that was registered as a descriptor, and protoc refuses it.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_NO_MAP_KEYS = (Field.TYPE_FLOAT, Field.TYPE_DOUBLE, Field.TYPE_BYTES)

Files = dict[str, FileDescriptorProto]


def load(writer: WriterSchema) -> tuple[Any, FileDescriptorProto]:
    """A descriptor pool of its own, since a schema's versions use the same names; and the schema's file in it.

    Descriptors come first: Confluent's registry accepts text that protoc does not. Karapace's are often invalid.
    """
    if writer.serialized:
        with suppress(TypeError):
            return load(writer.serialized)
    files, pool = Files(), descriptor_pool.DescriptorPool()
    _gather(_ROOT, writer.references | {_ROOT: writer.text}, files)
    for file in files.values():
        pool.Add(file)
    return pool, files[_ROOT]


def _gather(name: str, given: Mapping[str, str], files: Files) -> None:
    """Adds the file after those that it imports. A missing import is left for protoc or the pool to name."""
    if name in files:
        return
    file = _descriptor(given[name]) if name in given else _built_in(name)
    if file or name in given:
        for needed in file.dependency if file else _IMPORT.findall(given[name]):
            _gather(needed, {other: schema for other, schema in given.items() if other != name}, files)
        files[name] = file or _compile(given[name], files)
        files[name].name = name
        _mark_maps(files[name].message_type)


def _descriptor(schema: str) -> FileDescriptorProto | None:
    with suppress(ValueError):
        return FileDescriptorProto.FromString(b64decode(schema, validate=True))
    return None


def _built_in(name: str) -> FileDescriptorProto | None:
    with suppress(KeyError):
        return FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb)
    return None


def _compile(text: str, imports: Files) -> FileDescriptorProto:
    """In a process of its own, since protoc prints its errors, and aborts on some."""
    with TemporaryDirectory() as folder:
        Path(folder, "crad-schema.proto").write_text(_MAP_ENTRY.sub("", text))
        Path(folder, "imports").write_bytes(FileDescriptorSet(file=imports.values()).SerializeToString())
        arguments = ["--proto_path=.", "--descriptor_set_in=imports", "--descriptor_set_out=out", "crad-schema.proto"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *arguments]
        protoc = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=_COMPILE_SECONDS)
        if protoc.returncode:
            raise ValueError(f"protoc says: {protoc.stderr.strip()}")
        return FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file[0]


def _mark_maps(messages: Iterable[DescriptorProto]) -> None:
    """A map is a repeated message of a key and a value, named after its field. Registries can lose its mark."""
    for message in messages:
        lists = (field for field in message.field if field.label == Field.LABEL_REPEATED)
        entries = {field.name.replace("_", "").lower() + "entry" for field in lists}
        for nested in message.nested_type:
            shape = [(field.name, field.number) for field in nested.field if field.label != Field.LABEL_REPEATED]
            if nested.name.lower() in entries and len(nested.field) == 2 and shape == [("key", 1), ("value", 2)]:
                key = nested.field[0]
                nested.options.map_entry = not key.type_name and key.type not in _NO_MAP_KEYS
        _mark_maps(message.nested_type)
