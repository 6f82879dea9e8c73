"""Opens kafka-python's clients from the settings."""

from collections.abc import Callable
from typing import Any, TypeVar

from kafka.errors import KafkaError, RetriableError

from worker.errors import CradError, UnavailableError
from worker.settings import KafkaSettings

Client = TypeVar("Client")

PATIENCE_MS = 5000
"""How long any one call may block, so that a worker notices SIGTERM even while the broker is away."""


def connect(client: Callable[..., Client], settings: KafkaSettings, **options: Any) -> Client:
    version = settings.api_version
    try:
        return client(
            bootstrap_servers=[server.strip() for server in settings.bootstrap_servers.split(",")],
            api_version=tuple(map(int, version.split("."))) if version else None,
            client_id="crad",
            bootstrap_timeout_ms=PATIENCE_MS,
            reconnect_backoff_max_ms=1000,
            **options,
        )
    except RetriableError as error:
        raise unreachable(settings) from error
    except (KafkaError, ValueError) as error:
        raise CradError(
            f"cannot use Kafka at {settings.bootstrap_servers} ({error}); "
            "check kafka.bootstrap_servers and kafka.api_version"
        ) from error


def unreachable(settings: KafkaSettings) -> UnavailableError:
    return UnavailableError(
        f"Kafka does not answer at {settings.bootstrap_servers}; start it, or set CRAD_KAFKA__BOOTSTRAP_SERVERS"
    )
