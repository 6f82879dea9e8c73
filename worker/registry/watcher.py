"""Follows the serving model from a thread of its own, so that a slow Redis never holds up scoring."""

import logging
from threading import Event, Thread

from crad_models import Model, ModelError, load_model
from worker.errors import CradError, UnavailableError
from worker.registry.backup import Backup
from worker.registry.store import ModelStore
from worker.telemetry.logs import Complaints

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1


class ModelWatcher:
    def __init__(self, store: ModelStore, backup: Backup, device: str) -> None:
        self._store = store
        self._backup = backup
        self._device = device
        self._model: Model | None = None
        self._revision = 0

    def current(self) -> Model:
        """The last good model. Until there is one, this asks Redis and raises UnavailableError."""
        if self._model is None:
            self._backup.reconcile()
            self._model = self._first()
        return self._model

    def follow(self, stop: Event) -> None:
        Thread(target=self._follow, args=(stop,), name="model-watcher", daemon=True).start()

    def _first(self) -> Model:
        """If the serving model is damaged, a worker that starts does as those that run: it uses the one before."""
        problems = []
        for version in reversed(self._store.catalogue().served):
            try:
                return self._load(version)
            except UnavailableError as error:
                problems.append(str(error))
        raise UnavailableError(problems[0] if problems else "no model is published; run `crad fit FILE --publish`")

    def _follow(self, stop: Event) -> None:
        about_backup, about_model = Complaints(log), Complaints(log)
        while not stop.wait(_CHECK_SECONDS):
            with about_backup.caught("the models have no current backup"):
                self._backup.reconcile()  # First, so that wiping Redis cannot lose a model that has served.
            with about_model.caught(f"going on with model {self.current().version}"):
                self._refresh()

    def _refresh(self) -> None:
        """A lower revision comes from a Redis that went back to a snapshot. Nobody chose that model."""
        if self._store.revision() > self._revision:
            catalogue = self._store.catalogue()
            if catalogue.serving and catalogue.serving != self.current().version:
                self._model = self._load(catalogue.serving)
            self._revision = catalogue.revision

    def _load(self, version: str) -> Model:
        try:
            return load_model(self._store.file(version), self._device)
        except (ModelError, CradError) as error:
            raise UnavailableError(f"the published model {version} cannot be used: {error}") from error
