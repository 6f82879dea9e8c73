"""One refit, from the lease to the verdict. A schedule and `crad refit` both come here."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np

from crad_models import AlertBudget, Detector, ModelError, dump_model, load_model
from crad_models.description import Description
from crad_models.recipe.options import Progress
from worker.errors import CradError
from worker.feature_log.reader import sample_pages
from worker.feature_log.records import Rows
from worker.feature_log.sample import FEWEST_EVENTS, events_behind, gather_sample, sample_size
from worker.feedback.store import LABELS, LabelStore
from worker.policy.budget import daily_budget, stated_budget
from worker.registry.backup import Backup
from worker.registry.catalogue import Catalogue, ModelEntry, RefitRecord
from worker.registry.store import ModelStore
from worker.settings import AlertSettings, Settings
from worker.storage.connection import Storage
from worker.storage.lease import Lease, training_lease
from worker.training.catch_up import catch_up
from worker.training.challenger import train_challenger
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
        record, files = _train_and_judge(settings, store, before.entry(before.serving), trigger, seed, progress)
        passed = record.outcome == "promoted"

        def conclude(catalogue: Catalogue) -> None:
            if passed and catalogue.serving != record.champion:
                record.outcome, record.reason = "kept", "another model was published while it trained"
            elif passed and record.challenger:
                catalogue.add(record.challenger, "refit")
                if catalogue.held or settings.refit.promotion == "manual":
                    record.outcome = "awaiting approval"
                else:
                    catalogue.serve(record.challenger)
            catalogue.refits.append(record)

        store.change(conclude, files, lease)
    backup.reconcile()  # No worker may be running to copy the verdict.
    return record


def _train_and_judge(
    settings: Settings, store: ModelStore, serving: ModelEntry, trigger: str, seed: int, progress: Progress
) -> tuple[RefitRecord, dict[str, bytes]]:
    started = datetime.now(UTC)
    try:
        champion = load_model(store.file(serving.version), settings.device).detector
        schema, size = champion.schema, sample_size(settings, refit_budget(settings.alerts, champion.description).rate)
        sample = gather_sample(sample_pages(settings), settings, schema, size)
        if sample is None or len(sample) < FEWEST_EVENTS:
            raise CradError(
                f"a refit needs {FEWEST_EVENTS} events scored with the serving model's fields in the last "
                f"{settings.refit.window_days:g} days, and there are {len(sample or ())}; let `crad run` score more"
            )
        labels = LabelStore(Storage(settings.redis))
        verdicts = [verdict for label in LABELS for verdict in labels.verdicts(label)]
        dataset = RefitDataset(schema, sample, verdicts, champion.description.examples, serving.stored_at)
        log.info("refitting on %d sampled events and %d labels, less the hold-out", len(sample), len(verdicts))
        budget = refit_budget(settings.alerts, champion.description, sample)
        challenger, decision = train_challenger(champion, dataset, budget, seed, progress)
        version, data = as_file(challenger)
    except ModelError as error:
        raise CradError(f"the refit failed: {error}") from error
    outcome = "promoted" if decision.outcome == "passed" else decision.outcome
    record = RefitRecord(started, trigger, outcome, decision.reason, serving.version, version, decision.figures)
    return record, {version: data}


def refit_budget(settings: AlertSettings, champion: Description, sample: Rows | None = None) -> AlertBudget:
    """The champion's, but for what the settings state. A worker with no config must not reset it to the default.

    `per_day` counts only with a sample to measure traffic by.
    """
    budget = stated_budget(settings, champion.calibration.budget)
    if not (settings.per_day and sample):
        return budget
    times = np.where(sample.facts["timestamp"] > 0, sample.facts["timestamp"], np.nan)
    try:
        return daily_budget(settings.per_day, budget, times, events_behind(sample), "the feature log")
    except CradError as error:
        log.warning("this refit keeps the champion's budget of %.3g%% of traffic: %s", 100 * budget.rate, error)
        return budget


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
