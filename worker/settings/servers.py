"""The sections that say how to reach Kafka, Redis and the Schema Registry."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from worker.settings.base import Section

SMALLEST_MESSAGE_LIMIT = 16_384

_FRAMING_BYTES = 1024  # Kafka's limit counts the batch's and the record's framing too.

_ANY_CASE = BeforeValidator(lambda given: given.upper() if isinstance(given, str) else given)
_LOWER_CASE = BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given)
_EXTENSION = re.compile(r"\s*[A-Za-z]+\s*=\s*[!-~]+\s*")


class KafkaSettings(Section):
    bootstrap_servers: str = Field(default="localhost:9092", pattern=r"^\s*[\w.:\[\]-]+(\s*,\s*[\w.:\[\]-]+)*\s*$")
    api_version: str | None = Field(default=None, pattern=r"^\d+(\.\d+){1,2}$")
    group_id: str = Field(default="crad", min_length=1)
    max_message_bytes: int = Field(default=1_000_000, ge=SMALLEST_MESSAGE_LIMIT)
    compression: Annotated[Literal["auto", "none", "gzip", "snappy", "lz4", "zstd"], _LOWER_CASE] = "auto"
    session_timeout_seconds: float = Field(default=15, ge=6, le=300)
    security_protocol: Annotated[Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None, _ANY_CASE] = None
    ssl_cafile: str | None = None
    ssl_crlfile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: SecretStr | None = None
    ssl_check_hostname: bool = True
    sasl_mechanism: Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None, _ANY_CASE] = (
        None
    )
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    sasl_token_hook: str | None = None
    sasl_extensions: str | None = None
    _topic_limit: int = 2**31

    @property
    def message_limit(self) -> int:
        """`max_message_bytes`, or less once `prepare_topics` has found a topic that takes less."""
        return min(self.max_message_bytes, self._topic_limit)

    @property
    def size_limit(self) -> int:
        """The most bytes of key, value and headers in one message."""
        return self.message_limit - _FRAMING_BYTES

    def with_message_limit(self, limit: int) -> Self:
        copy = self.model_copy()
        copy._topic_limit = limit
        return copy

    @property
    def protocol(self) -> str:
        """A login is sent without TLS only if the settings say so."""
        return self.security_protocol or (
            "SASL_SSL" if self.sasl_mechanism else "SSL" if self._tls_files else "PLAINTEXT"
        )

    @property
    def extensions(self) -> dict[str, str]:
        pairs = (each.split("=", 1) for each in (self.sasl_extensions or "").split(",") if each)
        return {name.strip(): value.strip() for name, value in pairs}

    @property
    def _tls_files(self) -> bool:
        return bool(self.ssl_cafile or self.ssl_crlfile or self.ssl_certfile or self.ssl_keyfile)

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        """A setting that would be ignored means a connection less safe than its author believes."""
        login = self.sasl_username or self.sasl_password or self.sasl_token_hook
        if not self.sasl_mechanism and (login or self.protocol.startswith("SASL")):
            raise ValueError("a login needs sasl_mechanism")
        if self.sasl_mechanism and not self.protocol.startswith("SASL"):
            raise ValueError("sasl_mechanism needs security_protocol SASL_SSL or SASL_PLAINTEXT")
        if (self.ssl_keyfile or self.ssl_password) and not self.ssl_certfile:
            raise ValueError("ssl_keyfile and ssl_password need ssl_certfile")
        if self._tls_files and not self.protocol.endswith("SSL"):
            raise ValueError("the ssl_ files need security_protocol SSL or SASL_SSL")
        if (self.sasl_mechanism == "OAUTHBEARER") != bool(self.sasl_token_hook):
            raise ValueError("OAUTHBEARER and sasl_token_hook go together")
        if self.sasl_extensions and not self.sasl_token_hook:
            raise ValueError("sasl_extensions need sasl_mechanism OAUTHBEARER")
        if self.sasl_mechanism and not (self.sasl_token_hook or (self.sasl_username and self.sasl_password)):
            raise ValueError(f"{self.sasl_mechanism} needs sasl_username and sasl_password")
        return self

    @field_validator("bootstrap_servers", mode="before")
    @classmethod
    def _join(cls, given: object) -> object:
        return ",".join(map(str, given)) if isinstance(given, list) else given

    @field_validator("sasl_extensions", mode="before")
    @classmethod
    def _check_extensions(cls, given: object) -> object:
        """They are no map, because a name that is part of a variable's name would lose its capitals."""
        if given and not (isinstance(given, str) and all(map(_EXTENSION.fullmatch, given.split(",")))):
            raise ValueError("write them as one text, such as logicalCluster=lkc-1,identityPoolId=pool-1")
        return given


class RedisSettings(Section):
    url: SecretStr = SecretStr("redis://localhost:6379/0")
    prefix: str = Field(default="crad", min_length=1)
    username: str | None = None
    password: SecretStr | None = None
    ssl_cafile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if "@" in "".join(re.split("(?=[/?#])", self.url.get_secret_value().partition("//")[2], maxsplit=1)[1:]):
            raise ValueError("a password with / ? or # cannot be part of the url; give it as password")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("ssl_keyfile needs ssl_certfile")
        if (self.ssl_cafile or self.ssl_certfile) and not self.url.get_secret_value().startswith("rediss://"):
            raise ValueError("the ssl_ files need a url that starts with rediss://")
        return self


class SchemaRegistrySettings(Section):
    url: SecretStr | None = None
    options: dict[str, SecretStr] = Field(default_factory=dict)

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not all(re.match(r"\s*https?://[^/\s]", each) for each in url.get_secret_value().split(",")):
            raise ValueError("it must look like https://registry:8081")
        return url
