"""A relay before Redis that can catch a refit in the middle of publishing."""

import socket
from collections.abc import Callable
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread
from typing import Any

from worker.demo.servers import LOOPBACK


class RedisTap(ThreadingTCPServer):
    """`trap` is called once, when a transaction under the training lease is half sent, or sent but not answered."""

    daemon_threads, block_on_close = True, False

    def __init__(self, redis_port: int) -> None:
        super().__init__((LOOPBACK, 0), _Relay)
        self.redis_port = redis_port
        self.trap: Callable[[], None] | None = None
        self.let_through = False
        Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Relay(BaseRequestHandler):
    server: Any

    def handle(self) -> None:
        self._muted = fenced = False
        with suppress(OSError), socket.create_connection((LOOPBACK, self.server.redis_port)) as redis:
            Thread(target=self._answer, args=(redis,), daemon=True).start()
            while data := self.request.recv(2**16):
                fenced = fenced or (b"WATCH" in data and b"leases:training" in data)
                ends = data.endswith(b"EXEC\r\n")
                if fenced and ends and (trap := self.server.trap):
                    self._muted, self.server.trap = True, None
                    redis.sendall(data if self.server.let_through else data[: len(data) // 2])
                    trap()
                    break
                redis.sendall(data)
            redis.shutdown(socket.SHUT_RDWR)

    def _answer(self, redis: socket.socket) -> None:
        with suppress(OSError):
            while data := redis.recv(2**16):
                if not self._muted:
                    self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)
