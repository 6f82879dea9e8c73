"""Runs real Apache Kafka on loopback, from jars that Maven resolves.

`python -m scripts.kafka_broker [PORT]` runs one broker until Ctrl-C. Tests and benchmarks call the functions.
"""

import base64
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from worker.demo.servers import LOOPBACK, free_port, wait_for_port
from worker.settings import KafkaSettings

_POM = Path(__file__).with_name("pom.xml")


class NoBrokerError(Exception):
    """This machine cannot run Apache Kafka. The message says why."""


class Broker:
    """One node, which is a controller too. `settings` name the whole cluster."""

    def __init__(self, settings: KafkaSettings, port: int, folder: Path, java: list[str]) -> None:
        self.settings = settings
        self._java = java
        self._port = port
        self._folder = folder

    def launch(self) -> None:
        with (self._folder / "log").open("ab") as log:
            command = [*self._java, "kafka.Kafka", str(self._folder / "server.properties")]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def await_port(self) -> None:
        if not wait_for_port(self.process, self._port, seconds=180):
            raise NoBrokerError(f"Apache Kafka did not start:\n{(self._folder / 'log').read_text()[-2000:]}")

    def start(self) -> None:
        self.launch()
        self.await_port()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def limit_writes(self, client_id: str, bytes_a_second: int) -> None:
        quota = (
            f"--alter --entity-type clients --entity-name {client_id} --add-config producer_byte_rate={bytes_a_second}"
        )
        _run(
            *_java(), "kafka.admin.ConfigCommand", "--bootstrap-server", self.settings.bootstrap_servers, *quota.split()
        )


def jars() -> Path:
    """The broker's jars, resolved once into the user's cache folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "crad")
    folder = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            _run("mvn", "-B", "-q", "-f", _POM, "dependency:copy-dependencies", f"-DoutputDirectory={draft}/jars")
            try:
                Path(draft, "jars").rename(folder)
            except OSError:
                if not folder.exists():  # Another process may have been quicker.
                    raise
    return folder


@contextmanager
def kafka_cluster(
    size: int,
    port: int = 0,
    overrides: Mapping[str, str] | None = None,
    formatting: Sequence[str] = (),
    lasting: bool = False,
) -> Iterator[list[Broker]]:
    """Its data goes when the block ends. `{usual}` in an override stands for the value that it replaces."""
    _require("java")
    ports, controllers = [port or free_port() for _ in range(size)], [free_port() for _ in range(size)]
    settings = KafkaSettings(bootstrap_servers=",".join(f"{LOOPBACK}:{each}" for each in ports))
    cluster, brokers = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("="), []
    with ExitStack() as stack:
        for node, port in enumerate(ports):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crad-kafka-")))
            properties = _properties(node, port, controllers, folder / "data")
            properties |= {name: value.format(usual=properties.get(name)) for name, value in (overrides or {}).items()}
            (config := folder / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
            _run(*_java(), "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", config, *formatting)
            brokers.append(Broker(settings, port, folder, _java(lasting)))
        for broker in brokers:
            broker.launch()
            stack.callback(broker.kill)
        for broker in brokers:
            broker.await_port()
        yield brokers


@contextmanager
def apache_kafka(
    port: int = 0, overrides: Mapping[str, str] | None = None, formatting: Sequence[str] = ()
) -> Iterator[Broker]:
    with kafka_cluster(1, port, overrides, formatting) as (broker,):
        yield broker


def _java(lasting: bool = False) -> list[str]:
    """Java's last tier of compiling slows a start. A lasting broker, as a real one does, gains from it."""
    return ["java", "-Xmx1g", "-XX:+UseSerialGC", f"-XX:TieredStopAtLevel={4 if lasting else 1}", "-cp", f"{jars()}/*"]


def _properties(node: int, port: int, controllers: list[int], data: Path) -> dict[str, str]:
    copies, in_sync = str(len(controllers)), str(len(controllers) // 2 + 1)
    return {
        "process.roles": "broker,controller",
        "node.id": str(node),
        "listeners": f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{LOOPBACK}:{controllers[node]}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ",".join(f"{each}@{LOOPBACK}:{at}" for each, at in enumerate(controllers)),
        "log.dirs": str(data),
        "min.insync.replicas": in_sync,
        "offsets.topic.replication.factor": copies,
        "offsets.topic.num.partitions": "1",
        "transaction.state.log.replication.factor": copies,
        "transaction.state.log.min.isr": in_sync,
        "transaction.state.log.num.partitions": "1",
        "group.initial.rebalance.delay.ms": "0",
    }


def _require(program: str) -> None:
    if not shutil.which(program):
        raise NoBrokerError(f"Apache Kafka needs Java 25 and Maven, and `{program}` is not on PATH")


def _run(program: str, *arguments: str | Path) -> None:
    _require(program)
    result = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    if result.returncode:
        raise NoBrokerError(f"`{program}` failed to set up Apache Kafka:\n{(result.stdout + result.stderr)[-2000:]}")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), apache_kafka(int(sys.argv[1]) if sys.argv[1:] else 9092) as broker:
            print(f"Apache Kafka is listening on {broker.settings.bootstrap_servers}", flush=True)
            broker.process.wait()
    except NoBrokerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
