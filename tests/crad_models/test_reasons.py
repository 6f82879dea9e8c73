import numpy as np

from crad_models import AlertKind, Features, Label, Schema, fit_detector
from tests.recipes import QUICK


def test_a_lift_is_given_only_where_the_labels_show_one():
    rng = np.random.default_rng(0)
    fraud, merchants = rng.random(30_000) < 0.02, np.char.add(b"m", rng.integers(600, size=30_000).astype(np.bytes_))
    counts = rng.poisson(np.where(fraud, 40, 1))[:, None].astype(float)
    labels = np.where(fraud, Label.FRAUD, Label.UNLABELLED).astype(np.int8)
    schema, events = Schema(numbers=("count",), categories=("merchant",)), Features(counts, (merchants,))
    detector = fit_detector(schema, events, labels, recipe=QUICK)
    found = detector.explain(events[:3000], np.full(3000, AlertKind.TARGET, np.int8))
    lifted = [reason for reasons in found for reason in reasons if reason.lift]
    assert {reason.field for reason in lifted} == {"count"}
    assert min(reason.value for reason in lifted) > 3
    assert sum(reason.value > 20 for reason in lifted) == fraud[:3000].sum()
