"""A labelled file's rows with their scores, checked to hold enough to measure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crad_models import Detector, Features, Label, Scores
from crad_models.features import Labels, Mask
from worker.behaviour.files import read_features
from worker.errors import CradError
from worker.files.cells import read_labels
from worker.files.table import Table
from worker.schema_discovery.roles import ColumnRole, guess_role
from worker.text import shown


@dataclass(frozen=True)
class ScoredFile:
    """`counted` marks the rows that precision and the areas rest on. `blank` holds the labels of rows with no score."""

    features: Features
    labels: Labels
    scores: Scores
    counted: Mask
    blank: Labels

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def fraud(self) -> Mask:
        return np.asarray(self.labels == Label.FRAUD)


def score_labelled(
    detector: Detector, table: Table, label_field: str, skip_unlabelled: bool, history: Table | None = None
) -> ScoredFile:
    """Rows with no feature at all are left out, as the stream would refuse them."""
    name, field = shown(table.path), shown(label_field)
    if not len(table):
        raise CradError(f"{name} has no rows")
    if not table.find(label_field):
        raise CradError(f"{name} has no `{field}` column to say which rows are fraud; {_label_advice(table)}")
    features, labels = read_features(table, detector.schema, history), read_labels(table, label_field)
    blank = features.blank()
    if blank.all():
        raise CradError(f"{name}: the model's fields are empty in every row; check that this is the right file")
    features, blank_labels, labels = features[~blank], labels[blank], labels[~blank]

    counted = labels != Label.UNLABELLED if skip_unlabelled else np.ones(len(labels), np.bool_)
    rows = "row that has any of the model's fields" if blank.any() else "row"
    if not (labels == Label.FRAUD).any():
        raise CradError(
            f"{name}: no {rows} is fraud in `{field}`, so there is nothing to catch; "
            "mark known fraud as `fraud` or 1, or use `crad score`, which needs no labels"
        )
    if (labels == Label.FRAUD).all():
        raise CradError(
            f"{name}: every {rows} is fraud in `{field}`, so there is nothing to tell it from; "
            "add ordinary traffic, which needs no labels"
        )
    if (labels[counted] == Label.FRAUD).all():
        raise CradError(
            f"{name}: every label in `{field}` is fraud, so there is nothing to tell it from; "
            "label some rows `legit`, or use --unlabelled legit"
        )
    return ScoredFile(features, labels, detector.score(features), counted, blank_labels)


def _label_advice(table: Table) -> str:
    for column in table.frame:
        if guess_role(column) is ColumnRole.LABEL_LIKE:
            return f"if `{shown(column.name)}` does, name it in events.label_field (or CRAD_EVENTS__LABEL_FIELD)"
    return "add one, or name yours in events.label_field (or CRAD_EVENTS__LABEL_FIELD)"
