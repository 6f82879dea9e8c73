import numpy as np
import polars as pl
import pytest
import torch

from benchmarks.papers import splits
from benchmarks.papers.figures import lead, verdict
from benchmarks.papers.networks import pretrained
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


def test_the_second_centres_lead_pairs_runs_by_seed():
    assert lead([71.0, 80.0], [70.0, 83.0]) == "-1.0 (-3.0 to +1.0)"


def test_unsw_keeps_repeated_rows_and_labels_a_hundred_of_each_attack(tmp_path):
    attacks = [attack for counts in splits.UNSW_HELD_OUT.values() for attack in counts]
    kinds = ["normal"] * 37_000 + attacks * 700
    table = pl.DataFrame({"kind": kinds, "attack_cat": kinds, "id": range(len(kinds)), "label": 0})
    table.with_columns(proto="kind").write_parquet(tmp_path / "unsw.parquet")
    cut = splits.unsw(tmp_path, seed=0)

    def by_kind(part, label):
        return sorted(int(count) for count in part.of(label).sum(axis=0) if count)

    assert by_kind(cut.train, Label.FRAUD) == [100] * 3
    assert by_kind(cut.train, Label.LOW_RISK) == [100] * 4
    assert by_kind(cut.train, Label.UNLABELLED) == [65] * 7 + [22_200]
    for part in (cut.validation, cut.test):
        counts = [len(part.of(label)) for label in (Label.LEGIT, Label.FRAUD, Label.LOW_RISK)]
        assert counts == pytest.approx([0.4 * 18_600, 0.4 * 1666, 0.4 * 2335], rel=0.01)


@pytest.mark.parametrize(("low_risk", "hidden"), [(2, [50, 50, 5000]), (None, [100, 0, 5000])])
def test_fashion_has_the_slides_sizes_and_no_image_twice(monkeypatch, low_risk, hidden):
    def numbered(_, name):
        number = np.arange(30_000) if name == "train" else np.arange(30_000, 35_000)
        return number[:, None], number % 5

    monkeypatch.setattr(splits, "_read_idx", numbered)
    cut = splits.fashion(None, normal=4, target=0, low_risk=low_risk)
    numbers = np.concatenate([part.rows[:, 0] for part in (cut.train, cut.validation, cut.test)])
    assert len(set(numbers)) == len(numbers)
    assert np.bincount(cut.train.of(Label.UNLABELLED)[:, 0] % 5)[::2].tolist() == hidden
    for part in (cut.train, cut.validation, cut.test):
        assert (part.of(Label.FRAUD)[:, 0] % 5).tolist() == [0] * 100
        assert (part.of(Label.LOW_RISK)[:, 0] % 5).tolist() == ([2] * 100 if low_risk else [])


def test_the_lenet_has_no_bias_and_gives_codes_of_64():
    images = np.random.default_rng(0).random((300, 28 * 28), np.float32)
    network = pretrained(images, steps=1, seed=0)
    assert all(name.endswith("weight") and weights.ndim > 1 for name, weights in network.named_parameters())
    assert network(torch.from_numpy(images)).shape == (300, 64)
