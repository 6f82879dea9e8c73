"""The one package that uses private parts of kafka-python. It is why the version is pinned."""

from worker.stream.internals.clients import BatchConsumer, Consumer, Positions, Producer
from worker.stream.internals.network import Network

__all__ = ["BatchConsumer", "Consumer", "Network", "Positions", "Producer"]
