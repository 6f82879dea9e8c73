"""Kafka and Redis with nothing to install. They listen on loopback, and the worker's ordinary clients reach them."""

import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

import confluent_kafka
from fakeredis import TcpFakeServer

from worker.errors import CradError
from worker.settings import KafkaSettings

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def child(command: list[str], **options: object) -> Iterator[subprocess.Popen[bytes]]:
    """A process that does not outlive the block."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:  # type: ignore[call-overload]
        try:
            yield process
        finally:
            process.kill()


def wait_for_port(process: subprocess.Popen[bytes], port: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=1):
            return True
        time.sleep(0.05)
    return False


@contextmanager
def embedded_kafka(*topics: str) -> Iterator[KafkaSettings]:
    """librdkafka's test cluster. A partition keeps only its last 5 MB, and it proves no delivery guarantee."""
    with confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 2}) as host:
        for topic in topics:
            host.list_topics(topic, timeout=10)  # It has no way to create a topic but to ask about it.
        (broker,) = host.list_topics(timeout=10).brokers.values()
        yield KafkaSettings(bootstrap_servers=f"{broker.host}:{broker.port}", api_version="2.3")


@contextmanager
def embedded_redis() -> Iterator[str]:
    """Gives the URL of redis-server if that is on PATH, else of fakeredis."""
    with (_redis_server if shutil.which("redis-server") else _fake_redis)() as port:
        yield f"redis://{LOOPBACK}:{port}/0"


@contextmanager
def _redis_server() -> Iterator[int]:
    port = free_port()
    command = ["redis-server", "--bind", LOOPBACK, "--port", str(port), "--save", ""]
    with tempfile.TemporaryDirectory() as folder, child(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        if not wait_for_port(process, port, seconds=10):
            raise CradError(f"{shutil.which('redis-server')} did not start")
        yield port


@contextmanager
def _fake_redis() -> Iterator[int]:
    with TcpFakeServer((LOOPBACK, 0)) as server:
        server.daemon_threads, server.block_on_close = True, False
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
