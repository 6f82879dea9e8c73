from datetime import UTC, datetime
from typing import get_args

import pytest
import torch

from crad_models import Model, load_model
from scripts.metrics_table import GROUPS
from worker.feedback.message import LabelName, VerdictSource
from worker.feedback.store import SETS
from worker.registry.catalogue import Catalogue, RefitOutcome, RefitRecord
from worker.telemetry import catalogue
from worker.telemetry.metrics import ScorerMetrics
from worker.training.drift import Indices
from worker.training.metrics import TrainerMetrics


def samples(metrics):
    return [sample for family in metrics.registry.collect() for sample in family.samples]


def test_each_label_lists_its_values_or_says_what_bounds_them():
    labels = {label for group in GROUPS.values() for metric in catalogue.listed(group) for label in metric.labels}
    assert all(bool(label.values) != bool(label.bound) for label in labels)
    listed = [label.values for label in (catalogue.OUTCOME, catalogue.LABEL, catalogue.SOURCE, catalogue.SET)]
    assert listed == [get_args(RefitOutcome), get_args(LabelName), get_args(VerdictSource), SETS]


def test_a_hundred_swaps_and_rebalances_leave_no_series_behind(model):
    scorer, trainer, models, sizes = ScorerMetrics(), TrainerMetrics(), Catalogue(), set()
    for number in range(100):
        models.add(version := f"{number:012d}", "refit")
        models.serve(version)
        scorer.show_model(Model(model.detector, version))
        scorer.show_lag("topic", {number: 1})
        trainer.show_models(models, refitting=False)
        trainer.show_drift(Indices({f"field {number}": 0.1}, 0.1))
        sizes.add(len(samples(scorer) + samples(trainer)))
    assert len(sizes) == 1
    shown = {value for each in samples(scorer) + samples(trainer) for value in each.labels.values()}
    assert {version, "99", "field 99"} < shown


def test_a_trainer_that_loses_the_lease_shows_no_gauges_and_counts_no_refit_twice():
    metrics, models = TrainerMetrics(), Catalogue()
    models.add("first", "file")
    models.serve("first")
    for day in (1, 2):
        with metrics.leading():
            metrics.leader.set(1)
            metrics.show_models(models, refitting=True)
            models.refits.append(RefitRecord(datetime(2025, 1, day, tzinfo=UTC), "schedule", "kept", "", "first"))
            metrics.show_models(models, refitting=True)
            metrics.show_labels({"fraud": 3})
            metrics.show_drift(Indices({"amount": 0.3}, 0.2))
    assert {each.name: each.value for each in samples(metrics) if each.value} == {"crad_refits_total": 2}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_on_a_gpu_shows_its_memory(model_file):
    metrics, model = ScorerMetrics(), load_model(model_file.read_bytes(), "cuda")
    metrics.show_model(model)
    allocated, reserved = (each.value for each in samples(metrics) if each.name == "crad_device_memory_bytes")
    assert 0 < allocated <= reserved
