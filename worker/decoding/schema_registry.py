"""Asks the Schema Registry for writers' schemas."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import NamedTuple

lazy from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from worker.errors import CradError, UnavailableError
from worker.settings import SchemaRegistrySettings

_TIMEOUT_SECONDS = 3
_NOT_FOUND = (40401, 40402, 40403)  # The registry's own codes. A bare 404 may be a proxy's, or a wrong URL's.


class UnknownSchemaError(Exception):
    """The registry answered, but gave no schema that can be used."""


class WriterSchema(NamedTuple):
    """`references` has, by name, the schemas that this one builds on, each after those that it needs.

    `serialized` is a Protobuf schema as descriptors in base64, as far as the registry gives those.
    """

    kind: str
    text: str
    references: dict[str, str]
    serialized: WriterSchema | None = None


class SchemaRegistry:
    def __init__(self, url: str, settings: SchemaRegistrySettings) -> None:
        try:
            client = SchemaRegistryClient  # Its first use imports it.
        except ImportError:
            raise CradError("schema_registry.url is set; install crad with the extra [avro] or [protobuf]") from None
        for noisy in ("httpx", "httpx2", "httpcore", "httpcore2"):  # They log each URL, with any password in it.
            logging.getLogger(noisy).setLevel(logging.WARNING)
        options: dict[str, object] = {name: value.get_secret_value() for name, value in settings.options.items()}
        options |= {"url": url, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
        try:
            # A client keeps one form of each schema, and Protobuf's have two.
            self._plain, self._serialized = client(options), client(options)
        except (TypeError, ValueError, OSError) as error:
            raise CradError(f"schema_registry.options is wrong: {error}") from None

    def schema(self, schema_id: int) -> WriterSchema:
        with _errors():
            writer = _fetch(self._plain, schema_id, None)
            return writer._replace(serialized=self._descriptors(schema_id)) if writer.kind == "PROTOBUF" else writer

    def _descriptors(self, schema_id: int) -> WriterSchema | None:
        """Karapace answers with HTTP 500 if the schema has imports."""
        try:
            return _fetch(self._serialized, schema_id, "serialized")
        except SchemaRegistryError as error:
            if error.http_status_code != HTTPStatus.INTERNAL_SERVER_ERROR:
                raise
            return None


def _fetch(client: SchemaRegistryClient, schema_id: int, form: str | None) -> WriterSchema:
    found = client.get_schema(schema_id, fmt=form)
    return WriterSchema(found.schema_type or "AVRO", found.schema_str or "", dict(_references(client, found, form)))


def _references(client: SchemaRegistryClient, schema: Schema, form: str | None) -> Iterator[tuple[str, str]]:
    for each in schema.references or ():
        found = client.get_version(each.subject or "", each.version or "latest", deleted=True, fmt=form).schema
        yield from _references(client, found, form)
        yield each.name or "", found.schema_str or ""


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The client passes on whatever its HTTP, JSON and OAuth libraries raise.
        if getattr(error, "error_code", None) in _NOT_FOUND:
            raise UnknownSchemaError("the Schema Registry does not have it, or a schema that it refers to") from error
        status = getattr(error, "http_status_code", None)
        why = f"answers with HTTP {status}" if status else f"does not answer ({type(error).__name__})"
        raise UnavailableError(f"the Schema Registry {why}; check it, and the schema_registry settings") from error
