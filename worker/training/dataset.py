"""Sorts sampled traffic and labels into what a challenger learns from and what the gate judges on. No IO."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crad_models import Features, Label, Schema
from crad_models.examples import Examples
from crad_models.features import Labels, Mask
from worker.compiled import Hashes
from worker.feature_log.id_hash import hash_ids, hash_texts, is_held_out
from worker.feature_log.records import Rows
from worker.feedback.verdict import Verdict


@dataclass(frozen=True)
class Labelled:
    """`established` marks the labels from before the champion was made."""

    features: Features
    labels: Labels
    hashes: Hashes
    alerted: Mask
    established: Mask

    def __getitem__(self, rows: Mask) -> Labelled:
        return Labelled(*(column[rows] for column in vars(self).values()))


class TrainingSet(NamedTuple):
    features: Features
    labels: Labels
    traffic: Mask


class RefitDataset:
    """`traffic` is in order of time. Held-out events are kept from training whether they have a label or not."""

    def __init__(
        self, schema: Schema, sample: Rows, verdicts: Sequence[Verdict], examples: Examples, champion_made: datetime
    ) -> None:
        self.traffic = sample.as_features(schema)
        self._hashes = hash_ids(sample.ids)
        self.traffic_held_out = is_held_out(self._hashes)
        self.examples = examples.rows()
        labelled = _labelled(schema, sample, verdicts, champion_made)
        held_out = is_held_out(labelled.hashes)
        self.held_out, self._training = labelled[held_out], labelled[~held_out]

    def training_set(self, calm: Mask) -> TrainingSet:
        """A sampled event that has a label appears once, with it."""
        usable = calm & ~self.traffic_held_out
        pool = self.traffic[usable & ~np.isin(self._hashes, self._training.hashes)]
        examples, their_labels = self.examples
        return TrainingSet(
            _stacked([pool, self._training.features, examples]),
            np.concatenate([np.full(len(pool), Label.UNLABELLED, np.int8), self._training.labels, their_labels]),
            np.concatenate(
                [np.ones(len(pool), bool), np.isin(self._training.hashes, self._hashes[usable]), their_labels < 0]
            ),
        )


def _stacked(parts: Sequence[Features]) -> Features:
    categories = zip(*(part.categories for part in parts), strict=True)
    return Features(np.concatenate([part.numbers for part in parts]), tuple(map(np.concatenate, categories)))


def _labelled(schema: Schema, sample: Rows, verdicts: Sequence[Verdict], champion_made: datetime) -> Labelled:
    """A label from an older schema serves if it has most of the fields.

    Each field that it lacks is taken from a random event. Left missing, it would be a sure sign of a label.
    """
    kinds = dict.fromkeys(schema.numbers, float) | dict.fromkeys(schema.categories, str)

    def known(verdict: Verdict) -> dict[str, Any]:
        return {name: value for name, value in (verdict.values or {}).items() if type(value) is kinds.get(name)}

    pairs = [(verdict, values) for verdict in verdicts if 2 * len(values := known(verdict)) > len(kinds)]
    donors = sample[np.random.default_rng(0).integers(len(sample), size=len(pairs))]
    columns: dict[str, NDArray[Any]] = {}
    for name, kind in kinds.items():
        cells = [values.get(name, other) for (_, values), other in zip(pairs, donors.features[name], strict=True)]
        texts = (cell.encode() if isinstance(cell, str) else cell for cell in cells)
        columns[name] = np.array(cells, np.float32) if kind is float else np.array(list(texts), np.bytes_)
    usable = [verdict for verdict, _ in pairs]
    return Labelled(
        Rows(donors.facts, columns).as_features(schema),
        np.array([Label[verdict.label.upper()] for verdict in usable], np.int8),
        hash_texts(verdict.event_id for verdict in usable),
        np.array([verdict.alerted for verdict in usable], np.bool_),
        np.array([verdict.changed_at < champion_made for verdict in usable], np.bool_),
    )
