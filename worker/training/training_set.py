"""Chooses what a challenger learns from, so that nothing but fraud tells its labels from its traffic. No IO."""

from typing import NamedTuple

import numpy as np

from crad_models import Features, Label
from crad_models.baseline import SHIFTED
from crad_models.description import Description
from crad_models.features import Labels, Mask
from worker.events.times import DAY_MS, HOUR_MS, Times
from worker.training.dataset import RefitDataset

_FRAUDS_A_STRETCH, _MOST_STRETCHES = 30, 20
_LEAST_KEPT = 1 / 3
_MOST_UNLABELLED = 60_000  # More take longer and teach no more.


class TrainingSet(NamedTuple):
    """`unread` are the fields that the challenger must not learn from."""

    features: Features
    labels: Labels
    times: Times
    unread: tuple[str, ...]


def training_set(dataset: RefitDataset, champion: Description, rng: np.random.Generator) -> TrainingSet:
    """Fraud comes in bursts, and a few weeks of them would pass for a weekly rhythm. So the weekday goes unread."""
    old, schema = np.isinf(dataset.times), champion.event_schema
    timed, (examples, their_labels) = dataset[~old], champion.examples.rows()
    earlier = Features.stacked([examples, dataset.features[old]])
    earlier = _brought_up_to_date(earlier, champion, timed.features[timed.sampled], rng)
    kept = timed[_matched(timed, rng)]
    return TrainingSet(
        Features.stacked([earlier, kept.features]),
        np.concatenate([their_labels, dataset.labels[old], kept.labels]),
        np.concatenate([np.full(len(earlier), np.nan), kept.times]),
        (schema.weekday, schema.hour) if np.ptp(kept.times) < DAY_MS - HOUR_MS else (schema.weekday,),
    )


def _matched(dataset: RefitDataset, rng: np.random.Generator) -> Mask:
    """All labels, and about as many unlabelled events for each fraud at all times.

    So traffic whose chargebacks have yet to come counts for less, as does that from before feedback began.
    """
    frauds, unlabelled = np.flatnonzero(dataset.is_fraud), np.flatnonzero(dataset.labels == Label.UNLABELLED)
    count = int(np.clip(len(frauds) // _FRAUDS_A_STRETCH, 1, _MOST_STRETCHES))
    stretches = np.split(unlabelled, unlabelled.searchsorted(frauds[np.arange(1, count) * len(frauds) // count]))
    sizes = np.array([len(each) for each in stretches])
    caps = np.arange(sizes.max() + 1)
    totals = np.minimum(caps[:, None], sizes).sum(axis=1)
    wanted = max(totals[int(np.median(sizes))], _LEAST_KEPT * len(unlabelled))
    cap = totals.searchsorted(min(wanted, _MOST_UNLABELLED))
    kept = np.asarray(dataset.labels != Label.UNLABELLED)
    for each in stretches:
        kept[rng.permutation(each)[:cap]] = True
    return kept


def _brought_up_to_date(
    labels: Features, champion: Description, traffic: Features, rng: np.random.Generator
) -> Features:
    """Old labels have no traffic of their own time. Each field that has shifted since is taken from a random event."""
    donors = traffic[rng.integers(len(traffic), size=len(labels))]
    columns = [
        (labels if bins.watched and bins.drift(bins.count(traffic.column(field))) < SHIFTED else donors).column(field)
        for field, bins in enumerate((champion.examples.baseline or champion.baseline).fields)
    ]
    numbers = labels.numbers.shape[1]
    return Features(np.array(columns[:numbers]).reshape(numbers, len(labels)).T, tuple(columns[numbers:]))
