"""The model files that were published, and which one serves."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple, cast

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from crad_models.archive import unpack
from crad_models.description import Description
from worker.errors import CradError, UnavailableError
from worker.settings import RedisSettings

_LAYOUT = "v1"
_PATIENCE_SECONDS = 5


class Published(NamedTuple):
    version: str
    at: datetime


class ModelStore:
    def __init__(self, settings: RedisSettings) -> None:
        try:
            self._redis = redis.Redis.from_url(
                settings.url.get_secret_value(),
                socket_timeout=_PATIENCE_SECONDS,
                socket_connect_timeout=_PATIENCE_SECONDS,
                retry=Retry(NoBackoff(), 1),
            )
            self._redis.connection_pool.connection_kwargs["decode_responses"] = False
            self._redis.connection_pool.make_connection()  # Checks the URL's options; it does not connect.
        except (TypeError, ValueError):
            raise CradError("redis.url must look like redis://host:6379/0") from None
        prefix = f"{settings.prefix}:{_LAYOUT}:models"
        self._files, self._history, self._serving = f"{prefix}:files", f"{prefix}:history", f"{prefix}:serving"

    def publish(self, version: str, data: bytes) -> None:
        """Stores the file and makes it the serving model, in one transaction."""
        with self._errors(), self._redis.pipeline() as transaction:
            transaction.hset(self._files, version, data)
            transaction.zadd(self._history, {version: time.time()})
            transaction.set(self._serving, version)
            transaction.execute()

    def serving(self) -> str | None:
        with self._errors():
            version = cast(bytes | None, self._redis.get(self._serving))
        return version.decode(errors="replace") if version else None

    def file(self, version: str) -> bytes:
        with self._errors():
            data = cast(bytes | None, self._redis.hget(self._files, version))
        if data is None:
            raise CradError(f"Redis has no model {version}; publish it again")
        return data

    def description(self) -> Description | None:
        """Of the serving model."""
        version = self.serving()
        return unpack(self.file(version)).description if version else None

    def history(self) -> list[Published]:
        """Newest first."""
        with self._errors():
            entries = cast(list[tuple[bytes, float]], self._redis.zrange(self._history, 0, -1, withscores=True))
        return [Published(version.decode(), datetime.fromtimestamp(at, UTC)) for version, at in reversed(entries)]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            options = self._redis.connection_pool.connection_kwargs
            place = options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
            raise UnavailableError(f"cannot use Redis at {place} ({error}); check it, or set CRAD_REDIS__URL") from None
