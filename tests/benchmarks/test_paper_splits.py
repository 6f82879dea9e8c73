import numpy as np
import polars as pl
import pytest

from benchmarks.papers import splits
from benchmarks.papers.figures import verdict
from crad_models import Label


@pytest.fixture
def split(tmp_path):
    """The one feature is the row's number, and the rows from 5,000 on are anomalies."""
    number = np.arange(6000)
    pl.DataFrame({"x0": number, "label": (number >= 5000).astype(int)}).write_parquet(tmp_path / "made.parquet")
    return splits.classic(tmp_path, "made", seed=0)


def test_no_row_is_in_two_parts(split):
    numbers = np.concatenate([part.rows[:, 0] for part in (split.train, split.validation, split.test)])
    assert len(set(numbers)) == len(numbers)


def test_the_proportions_are_the_papers_and_the_labels_are_true(split):
    rows, labels = split.train
    anomalous = rows[:, 0] >= 5000
    counts = {label: ((labels == label).sum(), anomalous[labels == label].sum()) for label in Label}
    assert counts == {Label.UNLABELLED: (3500, 35), Label.LEGIT: (35, 0), Label.FRAUD: (35, 35), Label.LOW_RISK: (0, 0)}
    assert (len(split.validation.rows), len(split.test.rows)) == (360, 1440)
    np.testing.assert_array_equal(split.test.labels == Label.FRAUD, split.test.rows[:, 0] >= 5000)


def test_more_than_two_points_under_the_paper_is_a_miss():
    assert [verdict([ours], 90.0) for ours in (87.9, 88.0, 95.0)] == ["-2.1 **miss**", "-2.0", "+5.0"]
