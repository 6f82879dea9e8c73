"""One refit, from the lease to the verdict. A schedule and `crad refit` both come here."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from crad_models import Detector, ModelError, dump_model, load_model
from crad_models.recipe.options import Progress
from worker.errors import CradError
from worker.feature_log.reader import sample_pages
from worker.feature_log.sample import FEWEST_EVENTS, gather_sample, sample_size
from worker.feedback.store import LabelStore
from worker.registry.backup import Backup
from worker.registry.catalogue import RefitRecord
from worker.registry.store import ModelStore
from worker.settings import Settings
from worker.storage.connection import Storage
from worker.storage.lease import Lease, training_lease
from worker.training.catch_up import catch_up
from worker.training.challenger import Trial, refit_budget, train_challenger
from worker.training.dataset import RefitDataset

log = logging.getLogger(__name__)


def refit(settings: Settings, trigger: str, seed: int, progress: Progress) -> RefitRecord:
    store = ModelStore(settings.redis, settings.refit.keep_models)
    backup = Backup(settings)
    with training_turn(settings) as lease:
        backup.reconcile()  # Redis may have been wiped.
        before = store.catalogue()
        if not before.serving:
            raise CradError("no model is serving, so there is none to improve on; run `crad fit FILE --publish`")
        catch_up(settings)
        started, champion = datetime.now(UTC), before.serving
        try:
            trial = _train_and_judge(
                settings, load_model(store.file(champion), settings.device).detector, seed, progress
            )
            version, data = as_file(trial.challenger)
        except ModelError as error:
            raise CradError(f"the refit failed: {error}") from error
        record, manual = trial.record(started, trigger, champion, version), settings.refit.promotion == "manual"
        store.change(
            lambda it: it.conclude(record, trial.alert_rate, manual, datetime.now(UTC)), {version: data}, lease
        )
    backup.reconcile()  # No worker may be running to copy the verdict.
    return record


def _train_and_judge(settings: Settings, champion: Detector, seed: int, progress: Progress) -> Trial:
    size = sample_size(settings, refit_budget(settings.alerts, champion.description).rate)
    sample = gather_sample(sample_pages(settings), settings, champion.schema, size)
    if sample is None or len(sample) < FEWEST_EVENTS:
        raise CradError(
            f"a refit needs {FEWEST_EVENTS} events scored with the serving model's fields in the last "
            f"{settings.refit.window_days:g} days, and there are {len(sample or ())}; let `crad run` score more"
        )
    verdicts = LabelStore(Storage(settings.redis)).labels()
    log.info("refitting on %d sampled events and %d labels", len(sample), len(verdicts))
    dataset, budget = (
        RefitDataset.of(champion.schema, sample, verdicts),
        refit_budget(settings.alerts, champion.description, sample),
    )
    return train_challenger(champion, dataset, budget, seed, progress)


@contextmanager
def training_turn(settings: Settings) -> Iterator[Lease]:
    lease = training_lease(Storage(settings.redis))
    if not lease.take():
        log.warning("another refit is running; waiting for it")
        while not lease.take():
            time.sleep(0.5)
    with lease.held(most_seconds=60 * settings.refit.timeout_minutes):
        yield lease


def as_file(detector: Detector) -> tuple[str, bytes]:
    """Its version and bytes. Loading them proves that the scorers can."""
    data = dump_model(detector)
    return load_model(data, "cpu").version, data
