"""One deployment's part of a Redis."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from worker.errors import CradError, UnavailableError
from worker.settings import RedisSettings

_LAYOUT = "v1"
_PATIENCE_SECONDS = 5


class Storage:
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
        self._prefix = f"{settings.prefix}:{_LAYOUT}"

    def key(self, name: str) -> str:
        return f"{self._prefix}:{name}"

    @contextmanager
    def client(self) -> Iterator[Any]:
        """A `redis.Redis`, whose failures in the block become UnavailableError."""
        try:
            yield self._redis
        except redis.RedisError as error:
            options = self._redis.connection_pool.connection_kwargs
            place = options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
            raise UnavailableError(f"cannot use Redis at {place} ({error}); check it, or set CRAD_REDIS__URL") from None
