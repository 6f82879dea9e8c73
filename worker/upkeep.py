"""Looks after the stores while a worker runs: deleted topics are created again, and ownership is renewed."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Event, Thread

from prometheus_client import CollectorRegistry

from worker.errors import CradError
from worker.ownership import OwnerError, Ownership
from worker.registry.backup import Backup
from worker.settings import Settings
from worker.stream.deletions import DeletionWatch
from worker.stream.topics import prepare_topics
from worker.telemetry.catalogue import OfWorker
from worker.telemetry.health import Health
from worker.telemetry.logs import ProblemLog

log = logging.getLogger(__name__)

_CHECK_SECONDS = 2


class Upkeep:
    def __init__(self, settings: Settings, registry: CollectorRegistry, health: Health) -> None:
        self._settings = settings
        self._health = health
        self._ownership = Ownership(settings)
        self._deletions = OfWorker.deletions.on(registry)
        self._to_create: set[str] = set()
        self._to_refill = False
        self._disowned: OwnerError | None = None

    @contextmanager
    def running(self, stop: Event) -> Iterator[None]:
        """If another deployment takes the stores, it sets `stop`, and the block ends in OwnerError."""
        Thread(target=self._run, args=(stop,), name="upkeep", daemon=True).start()
        try:
            yield
        finally:
            if self._disowned:
                raise self._disowned

    def _run(self, stop: Event) -> None:
        about_topics, about_owner = ProblemLog(log), ProblemLog(log)
        with closing(DeletionWatch(self._settings)) as watch:
            while not stop.is_set():
                with about_topics.caught("cannot look after crad's topics"):
                    self._create(watch.deleted())
                with about_owner.caught("cannot renew this deployment's claim on its stores"):
                    try:
                        self._claim()
                    except OwnerError as error:
                        self._disowned = error
                        stop.set()
                stop.wait(_CHECK_SECONDS)

    def _create(self, deleted: list[str]) -> None:
        for name in deleted:
            log.error("the topic %s was deleted, with all its records; crad goes on with a new one", name)
            self._deletions.inc()
            self._to_create.add(name)
            self._health.topic_problem = f"the topic {name} was deleted, and is being created again"
        for name in sorted(self._to_create):
            try:
                prepare_topics(self._settings, only=name)  # It also mends one that someone else has created.
            except CradError as error:
                self._health.topic_problem = f"the topic {name} was deleted: {error}"
                raise
            self._to_create.remove(name)
            self._to_refill |= name in (self._settings.topics.models, self._settings.topics.labels)
        self._health.topic_problem = None

    def _claim(self) -> None:
        if self._to_refill:
            Backup(self._settings).reconcile()
            self._ownership.claim()
            self._to_refill = False
        # Always a write: only that tells a process that otherwise just reads that its Redis is now a replica.
        self._ownership.claim_redis()
