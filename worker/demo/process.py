"""`crad run` as a child process, watched as an operator would: over HTTP and through its log."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from worker.demo.servers import LOOPBACK, child, free_port
from worker.errors import CradError
from worker.settings import KafkaSettings, Settings


def server_variables(kafka: KafkaSettings, redis_url: str) -> dict[str, str]:
    return {
        "CRAD_KAFKA__BOOTSTRAP_SERVERS": kafka.bootstrap_servers,
        "CRAD_KAFKA__API_VERSION": kafka.api_version or "",
        "CRAD_REDIS__URL": redis_url,
    }


def key_variable(settings: Settings) -> dict[str, str]:
    key = settings.behaviour.hash_key
    return {"CRAD_BEHAVIOUR__HASH_KEY": key.get_secret_value()} if key else {}


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Without the user's own CRAD_* variables, which may point at real servers."""
    return {name: value for name, value in os.environ.items() if not name.upper().startswith("CRAD_")} | {**variables}


@dataclass(frozen=True)
class WorkerProcess:
    process: subprocess.Popen[bytes]
    port: int
    log_file: Path

    def get(self, path: str) -> tuple[int, str]:
        """The status is 0 while nothing answers."""
        connection = HTTPConnection(LOOPBACK, self.port, timeout=10)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except OSError:
            return 0, ""
        finally:
            connection.close()

    def ready(self) -> bool:
        return self.get("/readyz")[0] == 200

    def metrics(self) -> Mapping[str, float]:
        """Each metric, summed over its labels; 0 for one that is not there."""
        totals: defaultdict[str, float] = defaultdict(float)
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for sample in family.samples:
                totals[sample.name] += sample.value
        return totals

    def log(self) -> str:
        return self.log_file.read_text()

    def wait_until(self, condition: Callable[[], object], seconds: float = 60, pause: float = 0.05) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise CradError(f"the worker ended or stalled. Its log:\n{self.log()}")
            time.sleep(pause)

    def stop(self) -> int:
        """Sends SIGTERM and gives the exit status."""
        self.process.terminate()
        return self.process.wait()


@contextmanager
def worker_process(variables: Mapping[str, str], *arguments: str, module: str = "worker") -> Iterator[WorkerProcess]:
    """It runs in an empty folder, so that it finds no crad.yaml. Its log is text, since errors quote it."""
    port = free_port()
    settings = environment({"CRAD_LOG_FORMAT": "text", **variables, "CRAD_METRICS__PORT": str(port)})
    with tempfile.TemporaryDirectory() as folder, (log_file := Path(folder, "log")).open("wb") as log:
        command = [sys.executable, "-m", module, "run", *arguments]
        with child(command, cwd=folder, env=settings, stdout=log, stderr=log) as process:
            yield WorkerProcess(process, port, log_file)
