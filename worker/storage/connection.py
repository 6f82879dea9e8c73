"""One deployment's part of a Redis."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterDownError
from redis.retry import Retry

from worker.errors import CradError, UnavailableError
from worker.settings import RedisSettings
from worker.versioning import refuse_newer

_LAYOUT = 1
_TIMEOUT_SECONDS = 5
_OF_A_CLUSTER = AskError, ClusterCrossSlotError, ClusterDownError


class Storage:
    def __init__(self, settings: RedisSettings) -> None:
        self._redis = _shared_client(settings)
        self._prefix = settings.prefix

    def key(self, name: str) -> str:
        return f"{self._prefix}:v{_LAYOUT}:{name}"

    @contextmanager
    def client(self) -> Iterator[Any]:
        """A `redis.Redis`, whose failures in the block become UnavailableError, unless waiting would not help."""
        try:
            self._check_layout()
            yield self._redis
        except redis.RedisError as error:
            # After a failover the old primary keeps its connections open, while the address leads to the new one.
            self._redis.connection_pool.disconnect(inuse_connections=False)
            options = self._redis.connection_pool.connection_kwargs
            place = options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
            if isinstance(error, redis.AuthenticationError):
                raise CradError(
                    f"Redis at {place} refused the login; check redis.username and redis.password"
                ) from None
            if isinstance(error, _OF_A_CLUSTER) or "in cluster mode" in str(error):
                raise CradError(
                    f"Redis at {place} is a Redis Cluster, which refuses crad's transactions; "
                    "point redis.url at a single server, or at a hosted Redis with cluster mode off"
                ) from None
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise CradError(
                    f"the certificate of Redis at {place} is not trusted; check redis.ssl_cafile and the host name"
                ) from None
            raise UnavailableError(
                f"cannot use Redis at {place} ({_without_data(error)}); check it, or set CRAD_REDIS__URL"
            ) from None

    def _check_layout(self) -> None:
        """A release that changes the keys says so here. Its own keys are out of sight, so Redis would look wiped."""
        key = f"{self._prefix}:layout"
        found: Any = self._redis.mget(key, f"{key}:")[0] or b""  # Even a cluster of one node refuses two keys.
        refuse_newer(f"the layout of the keys in Redis ({key})", int(found) if found.isdigit() else 0, _LAYOUT)


@cache
def _shared_client(settings: RedisSettings) -> redis.Redis:
    """One for the process, so that a failover that one part meets moves all parts to the new primary."""
    given = {
        "username": settings.username,
        "password": settings.password and settings.password.get_secret_value(),
        "ssl_ca_certs": settings.ssl_cafile,
        "ssl_certfile": settings.ssl_certfile,
        "ssl_keyfile": settings.ssl_keyfile,
    }
    try:
        client = redis.Redis.from_url(
            settings.url.get_secret_value(),
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 1),
            **{name: value for name, value in given.items() if value},
        )
        client.connection_pool.connection_kwargs["decode_responses"] = False
        client.connection_pool.make_connection()  # Checks the URL's options; it does not connect.
    except TypeError, ValueError:
        raise CradError("redis.url must look like redis://host:6379/0") from None
    return client


def _without_data(error: Exception) -> str:
    """redis-py quotes a failed command of a pipeline, values included."""
    return str(error).rpartition("of pipeline caused error: ")[2][:300]
