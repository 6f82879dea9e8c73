"""Serves /metrics, /healthz and /readyz."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from threading import Thread

from prometheus_client import CollectorRegistry, MetricsHandler

from worker.errors import CradError
from worker.settings import MetricsSettings
from worker.telemetry.health import Health

log = logging.getLogger(__name__)


@contextmanager
def serve(settings: MetricsSettings, metrics: CollectorRegistry, health: Health) -> Iterator[None]:
    checks = {"/healthz": health.not_alive, "/readyz": health.not_ready}

    class Handler(MetricsHandler):
        registry = metrics
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path not in checks:
                self._answer(HTTPStatus.NOT_FOUND, "try /metrics, /healthz or /readyz")
            elif problem := checks[path]():
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE, problem)
            elif path == "/healthz" and (problem := health.not_ready()):
                self._answer(HTTPStatus.OK, f"alive, but not ready: {problem}")
            else:
                self._answer(HTTPStatus.OK, "ok")

        def _answer(self, status: HTTPStatus, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    try:
        server = ThreadingHTTPServer((settings.host, settings.port), Handler)
    except OSError as error:
        raise CradError(
            f"cannot serve metrics on {settings.host}:{settings.port} ({error.strerror}); set CRAD_METRICS__PORT"
        ) from error
    with server:
        Thread(target=server.serve_forever, name="http", daemon=True).start()
        log.info("serving /metrics, /healthz and /readyz on http://%s:%d", settings.host, server.server_port)
        try:
            yield
        finally:
            server.shutdown()
