"""Cuts public data sets into training, validation and test rows, in the papers' proportions."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from crad_models import Label
from crad_models.features import Floats, Labels

Scaler = Callable[[Floats], Callable[[Floats], Floats]]
"""Given the training rows, returns the function that scales any rows."""

Indices = NDArray[np.intp]
Groups = dict[Label, list[Indices]]

UNSW_FIELDS_TO_DROP = ("id", "attack_cat", "kind", "label")
# The slides hold out 1,666 targets and 2,335 others. Those are the sums of 600 rows of each attack, or a fifth of all
# its rows where that is fewer: 466 of Backdoor and 535 of Analysis. These are two fifths of each.
UNSW_HELD_OUT = {
    Label.FRAUD: {"Generic": 240, "DoS": 240, "Backdoor": 186},
    Label.LOW_RISK: {"Fuzzers": 240, "Exploits": 240, "Reconnaissance": 240, "Analysis": 214},
}


class Part(NamedTuple):
    rows: Floats
    labels: Labels

    def of(self, label: Label) -> Floats:
        rows: Floats = self.rows[self.labels == label]
        return rows


@dataclass(frozen=True)
class Split:
    train: Part
    validation: Part
    test: Part

    def rescaled(self, fit_scaler: Scaler) -> "Split":
        """The scaler is fitted on the training rows alone."""
        scale = fit_scaler(self.train.rows)
        return Split(*(Part(scale(rows), labels) for rows, labels in (self.train, self.validation, self.test)))


def min_max(train: Floats) -> Callable[[Floats], Floats]:
    low, span = train.min(axis=0), np.ptp(train, axis=0)
    return lambda rows: (rows - low) / np.where(span > 0, span, 1)


def standard(train: Floats) -> Callable[[Floats], Floats]:
    mean, spread = train.mean(axis=0), train.std(axis=0)
    return lambda rows: (rows - mean) / np.where(spread > 0, spread, 1)


def clipped(train: Floats) -> Callable[[Floats], Floats]:
    """Unit variance, held within 2.5 deviations, so that one rare value cannot decide a row's error."""
    scale = standard(train)
    return lambda rows: scale(rows).clip(-2.5, 2.5)


def narrow(train: Floats) -> Callable[[Floats], Floats]:
    """Centred, with a standard deviation of 0.3."""
    scale = standard(train)
    return lambda rows: scale(rows) * 0.3


def deal(rng: np.random.Generator | np.random.RandomState, chosen: NDArray[Any], *counts: int) -> list[Indices]:
    """Disjoint random hands of the rows where `chosen` is true: one of each count, and last all that are left."""
    deck = rng.permutation(np.flatnonzero(chosen))
    if sum(counts) > len(deck):
        raise ValueError(f"the split needs {sum(counts)} rows of a kind that has {len(deck)}; is the data set whole?")
    return np.split(deck, np.cumsum(counts))


def gather(rows: Floats, groups: Groups) -> Part:
    hands = [(label, hand) for label, group in groups.items() for hand in group]
    labels = np.concatenate([np.full(len(hand), label, np.int8) for label, hand in hands])
    return Part(rows[np.concatenate([hand for _, hand in hands])], labels)


def unsw(folder: Path, seed: int) -> Split:
    """GAD's cut at two fifths of its size, which is all that the testing split's 37,000 normal rows allow.

    As the authors do, it keeps repeated rows, labels 100 of each attack, and scales by the pool's range.
    """
    rng = np.random.default_rng(seed)
    table = pl.read_parquet(folder / "unsw.parquet")
    rows = table.drop(UNSW_FIELDS_TO_DROP).to_dummies(pl.selectors.string()).to_numpy().astype(np.float32)
    pool, *held_out, _ = deal(rng, (table["kind"] == "normal").to_numpy(), 22_200, 7400, 7400)
    train: Groups = {Label.UNLABELLED: [pool]}
    validation, test = ({Label.LEGIT: [hand]} for hand in held_out)
    for label, attacks in UNSW_HELD_OUT.items():
        for attack, count in attacks.items():
            # 65 hidden rows of each of the seven attacks are 2% of the pool.
            hidden, *hands, _ = deal(rng, (table["kind"] == attack).to_numpy(), 65, 100, count, count)
            train[Label.UNLABELLED].append(hidden)
            for groups, hand in zip((train, validation, test), hands, strict=True):
                groups.setdefault(label, []).append(hand)
    split = Split(*(gather(rows, groups) for groups in (train, validation, test)))
    return split.rescaled(lambda _: min_max(split.train.of(Label.UNLABELLED)))


def _read_idx(folder: Path, name: str) -> tuple[Floats, NDArray[np.uint8]]:
    pixels = np.frombuffer(gzip.decompress((folder / f"{name}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    classes = np.frombuffer(gzip.decompress((folder / f"{name}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    return pixels.reshape(-1, 28 * 28).astype(np.float32) / np.float32(255), classes


def fashion(folder: Path, normal: int, target: int, low_risk: int | None) -> Split:
    """The training and test images of GAD's authors, whose code draws one cut with NumPy's legacy seeds 0 to 5.

    That code has no validation split. Ours has the slides' sizes, from training images that the cut leaves over.
    """
    (rows, classes), (test_rows, test_classes) = _read_idx(folder, "train"), _read_idx(folder, "t10k")
    anomalies = {Label.FRAUD: (target, 2)} | ({} if low_risk is None else {Label.LOW_RISK: (low_risk, 1)})
    pool, held_out, _ = deal(np.random.RandomState(0), classes == normal, 5000, 1000)
    train: Groups = {Label.UNLABELLED: [pool]}
    validation: Groups = {Label.LEGIT: [held_out]}
    test: Groups = {Label.LEGIT: deal(np.random.RandomState(3), test_classes == normal, 1000)[:1]}
    for label, (kind, seed) in anomalies.items():
        known, hidden, held_out, _ = deal(np.random.RandomState(seed), classes == kind, 100, 100 // len(anomalies), 100)
        train[Label.UNLABELLED].append(hidden)
        train[label], validation[label] = [known], [held_out]
        test[label] = deal(np.random.RandomState(seed + 3), test_classes == kind, 100)[:1]
    return Split(gather(rows, train), gather(rows, validation), gather(test_rows, test))


def _contaminated(
    rng: np.random.Generator,
    rows: Floats,
    anomalous: NDArray[np.bool_],
    collectable: NDArray[np.bool_],
    shares: tuple[float, float, float],
) -> Split:
    """CR-GAN's protocol. `shares` are its ε_p, ε_n and ε_a: contamination, X⁺ and X⁻ over the size of X.

    30% of each class is held out, a fifth of it for validation. Scarce anomalies go to X⁻ before they go to X.
    """
    normal, anomaly = (
        deal(rng, side, round(0.06 * side.sum()), round(0.24 * side.sum())) for side in (~anomalous, anomalous)
    )
    size = len(normal[2]) / (1 - shares[0] + shares[1])
    hidden, plus, minus = (round(share * size) for share in shares)
    known = anomaly[2][collectable[anomaly[2]]][:minus]
    others = rng.permutation(np.setdiff1d(anomaly[2], known))
    train = {
        Label.UNLABELLED: [normal[2][plus:], others[:hidden]],
        Label.LEGIT: [normal[2][:plus]],
        Label.FRAUD: [known],
    }
    validation, test = ({Label.LEGIT: [normal[at]], Label.FRAUD: [anomaly[at]]} for at in (0, 1))
    return Split(*(gather(rows, groups) for groups in (train, validation, test)))


def classic(folder: Path, name: str, seed: int) -> Split:
    """A set of CR-GAN's Table 5, with all three shares at 1%. The features are not scaled."""
    table = pl.read_parquet(folder / f"{name}.parquet")
    rows, anomalous = table.drop("label").to_numpy().astype(np.float32), table["label"].to_numpy() == 1
    return _contaminated(np.random.default_rng(seed), rows, anomalous, anomalous, (0.01, 0.01, 0.01))


def mnist(folder: Path, seed: int) -> Split:
    """Digits 0 to 2 are normal. X⁻ holds one other digit, and seeds 0 to 6 take each in turn."""
    table = pl.read_parquet(folder / "mnist.parquet")
    rows, digits = table.select(r"^x\d+$").to_numpy().astype(np.float32) / np.float32(255), table["digit"].to_numpy()
    return _contaminated(np.random.default_rng(seed), rows, digits > 2, digits == 3 + seed % 7, (0.2, 0.05, 0.01))
