"""Compares a shadow model with the serving one, on what the feature log holds. Scorers know nothing of it."""

from typing import NamedTuple

import numpy as np

from crad_models import Detector, Schema
from worker.errors import CradError
from worker.feature_log.reader import sample_pages
from worker.feature_log.records import by_name, features_of, layout_of
from worker.feature_log.sample import gather_sample, sample_size
from worker.feedback.store import LabelStore
from worker.registry.catalogue import Figure, Shadow
from worker.settings import Settings
from worker.storage.connection import Storage
from worker.training.catch_up import catch_up
from worker.training.comparison import Comparison
from worker.training.dataset import RefitDataset

_LATE_SHARE = 0.01  # A few late events must not bring in the labels of earlier times.


class ShadowFigures(NamedTuple):
    """Of the sampled events since the shadow began, `shared` would raise an alert with both models."""

    shared: int
    figures: list[Figure]


def check_shadow(shadow: Schema, serving: Schema) -> None:
    if lacking := sorted(name for name, _ in layout_of(shadow) - layout_of(serving)):
        raise CradError(
            f"a shadow reads the feature log, which holds only the serving model's fields, and so lacks "
            f"{', '.join(lacking)}; compare these models on a file with `crad evaluate`"
        )


def compare_shadow(settings: Settings, shadow: Shadow, model: Detector, serving: Detector) -> ShadowFigures | None:
    """None until events have been scored."""
    check_shadow(model.schema, serving.schema)
    catch_up(settings)
    rate, pages = serving.description.calibration.budget.rate, list(sample_pages(settings))
    size, later = sample_size(settings, rate), [page for page in pages if page.scored_at >= shadow.since]
    sample, since = (gather_sample(each, settings, serving.schema, size) for each in (pages, later))
    if not (sample and since):
        return None
    verdicts, start = LabelStore(Storage(settings.redis)).labels(), np.quantile(since.times, _LATE_SHARE)
    events, earlier = (RefitDataset.of(serving.schema, each, verdicts) for each in (since, sample))
    events, earlier = events[events.sampled | (events.times >= start)], earlier[earlier.times < start]
    theirs = model.score(features_of(by_name(serving.schema, events.features), model.schema))
    comparison = Comparison.of(events, earlier, ours := serving.score(events.features), theirs, rate)
    return ShadowFigures(int(np.count_nonzero(ours.alert & theirs.alert & events.sampled)), comparison.figures())
