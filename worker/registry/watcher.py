"""Follows the serving model from a thread of its own, so that a slow Redis never holds up scoring."""

import logging
from threading import Event, Thread

from crad_models import Model, ModelError, load_model
from worker.errors import CradError, UnavailableError
from worker.registry.store import ModelStore

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1


class ModelWatcher:
    def __init__(self, store: ModelStore, device: str) -> None:
        self._store = store
        self._device = device
        self._model: Model | None = None
        self._problem: str | None = None

    def current(self) -> Model:
        """The last good model. Until there is one, this asks Redis and raises UnavailableError."""
        if self._model is None:
            self._model = self._serving()
        return self._model

    def follow(self, stop: Event) -> None:
        Thread(target=self._follow, args=(stop,), name="model-watcher", daemon=True).start()

    def _follow(self, stop: Event) -> None:
        while not stop.wait(_CHECK_SECONDS):
            try:
                self._model, self._problem = self._serving(), None
            except CradError as error:
                if str(error) != self._problem:
                    log.warning("going on with model %s: %s", self.current().version, error)
                self._problem = str(error)

    def _serving(self) -> Model:
        version = self._store.serving()
        if version is None:
            raise UnavailableError("no model is published; run `crad fit FILE --publish`")
        if self._model and self._model.version == version:
            return self._model
        try:
            return load_model(self._store.file(version), self._device)
        except (ModelError, CradError) as error:
            raise UnavailableError(f"the published model {version} cannot be used: {error}") from error
