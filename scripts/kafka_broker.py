"""Runs one real Apache Kafka broker on loopback, from jars that Maven resolves.

`python -m scripts.kafka_broker [PORT]` runs it until Ctrl-C. Tests and benchmarks call `apache_kafka`.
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
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from worker.demo.servers import LOOPBACK, child, free_port, wait_for_port
from worker.settings import KafkaSettings

_POM = Path(__file__).with_name("pom.xml")


class NoBrokerError(Exception):
    """This machine cannot run Apache Kafka. The message says why."""


@dataclass(frozen=True)
class Broker:
    settings: KafkaSettings
    process: "subprocess.Popen[bytes]"


def jars() -> Path:
    """The broker's jars, resolved once into the user's cache folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "crad")
    folder = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            _run("mvn", "-B", "-q", "-f", _POM, "dependency:copy-dependencies", f"-DoutputDirectory={draft}/jars")
            Path(draft, "jars").rename(folder)
    return folder


@contextmanager
def apache_kafka(port: int = 0, overrides: Mapping[str, str] | None = None) -> Iterator[Broker]:
    """Its data goes when the block ends."""
    _require("java")
    java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{jars()}/*"]
    port = port or free_port()
    with tempfile.TemporaryDirectory(prefix="crad-kafka-") as folder:
        config, log_file = Path(folder, "server.properties"), Path(folder, "log")
        properties = _properties(port, Path(folder, "data")) | {**(overrides or {})}
        config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        _run(*java, "kafka.tools.StorageTool", "format", "--standalone", f"--cluster-id={cluster}", "--config", config)
        with log_file.open("wb") as log, child([*java, "kafka.Kafka", str(config)], stdout=log, stderr=log) as process:
            if not wait_for_port(process, port, seconds=90):
                raise NoBrokerError(f"Apache Kafka did not start:\n{log_file.read_text()[-2000:]}")
            yield Broker(KafkaSettings(bootstrap_servers=f"{LOOPBACK}:{port}"), process)


def _properties(port: int, data: Path) -> dict[str, str]:
    controller = f"{LOOPBACK}:{free_port()}"
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        "listeners": f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{controller}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.bootstrap.servers": controller,
        "log.dirs": str(data),
        "offsets.topic.replication.factor": "1",
        "offsets.topic.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "transaction.state.log.num.partitions": "1",
        "group.initial.rebalance.delay.ms": "0",
    }


def _require(program: str) -> None:
    if not shutil.which(program):
        raise NoBrokerError(f"Apache Kafka needs Java 17 and Maven, and `{program}` is not on PATH")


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
