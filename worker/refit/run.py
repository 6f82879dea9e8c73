"""One refit, from the lease to the verdict. A schedule and `crad refit` both come here."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime

from crad_models import ModelError, load_model
from crad_models.recipe.options import Progress
from worker.errors import CradError
from worker.feedback.store import LABELS, LabelStore
from worker.history.log import sample_pages
from worker.history.sample import FEWEST_EVENTS, gather_sample, sample_size
from worker.refit.budget import refit_budget
from worker.refit.challenge import challenge
from worker.refit.material import Material
from worker.refit.training import as_file, turn_to_train
from worker.registry.backup import Backup
from worker.registry.catalogue import Catalogue, Entry, Refit
from worker.registry.store import ModelStore
from worker.settings import Settings
from worker.storage.connection import Storage

log = logging.getLogger(__name__)


def refit(
    settings: Settings,
    size_limit: int,
    catch_up: Callable[[Settings, int], None],
    trigger: str,
    seed: int,
    progress: Progress,
) -> Refit:
    """`catch_up` returns once the labels and the sample hold all that has been sent."""
    store = ModelStore(settings.redis, settings.refit.keep_models)
    backup = Backup(settings, size_limit)
    with turn_to_train(settings) as lease:
        backup.reconcile()  # Redis may have been wiped.
        before = store.catalogue()
        if not before.serving:
            raise CradError("no model is serving, so there is none to improve on; run `crad fit FILE --publish`")
        catch_up(settings, size_limit)
        record, files = _contest(settings, store, before.entry(before.serving), trigger, seed, progress)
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


def _contest(
    settings: Settings, store: ModelStore, serving: Entry, trigger: str, seed: int, progress: Progress
) -> tuple[Refit, dict[str, bytes]]:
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
        material = Material(schema, sample, verdicts, champion.description.examples, serving.stored_at)
        log.info("refitting on %d sampled events and %d labels, less the hold-out", len(sample), len(verdicts))
        budget = refit_budget(settings.alerts, champion.description, sample)
        challenger, ruling = challenge(champion, material, budget, seed, progress)
        version, data = as_file(challenger)
    except ModelError as error:
        raise CradError(f"the refit failed: {error}") from error
    outcome = "promoted" if ruling.outcome == "passed" else ruling.outcome
    return Refit(started, trigger, outcome, ruling.reason, serving.version, version, ruling.figures), {version: data}
