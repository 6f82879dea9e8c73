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

Indices = NDArray[np.intp]
Groups = dict[Label, list[Indices]]

UNSW_FIELDS_TO_DROP = ("id", "attack_cat", "kind", "label")


class Part(NamedTuple):
    rows: Floats
    labels: Labels


@dataclass(frozen=True)
class Split:
    train: Part
    validation: Part
    test: Part

    def rescaled(self, fit_scaler: Callable[[Floats], Callable[[Floats], Floats]]) -> "Split":
        """The scaler is fitted on the training rows alone."""
        scale = fit_scaler(self.train.rows)
        return Split(*(Part(scale(rows), labels) for rows, labels in (self.train, self.validation, self.test)))


def min_max(train: Floats) -> Callable[[Floats], Floats]:
    low, span = train.min(axis=0), np.ptp(train, axis=0)
    return lambda rows: (rows - low) / np.where(span > 0, span, 1)


def standard(train: Floats) -> Callable[[Floats], Floats]:
    mean, spread = train.mean(axis=0), train.std(axis=0)
    return lambda rows: (rows - mean) / np.where(spread > 0, spread, 1)


def deal(rng: np.random.Generator, chosen: NDArray[Any], *counts: int) -> list[Indices]:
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
    """GAD's 300 and 400 labels, 2% contamination, and 18,600 : 1,666 : 2,335 in the held-out parts."""
    rng = np.random.default_rng(seed)
    table = pl.read_parquet(folder / "unsw.parquet").sample(fraction=1, shuffle=True, seed=seed)
    # A third of the rows repeat another, and would otherwise be in both training and test.
    table = table.unique(table.drop(UNSW_FIELDS_TO_DROP).columns, keep="first", maintain_order=True)
    fields = table.drop(UNSW_FIELDS_TO_DROP).with_columns(pl.selectors.numeric().cast(pl.Float32).log1p())
    rows = fields.to_dummies(pl.selectors.string()).to_numpy().astype(np.float32)

    def kinds(*names: str) -> NDArray[np.bool_]:
        return table["kind"].is_in(names).to_numpy()

    # Each list: labelled, unlabelled, validation, test. Backdoor has too few distinct rows for a share of its own.
    normal = deal(rng, kinds("normal"), 0, 20_000, 4000, 10_000)
    generic = deal(rng, kinds("Generic"), 100, 57, 119, 299)
    rare = deal(rng, kinds("DoS", "Backdoor"), 200, 113, 239, 597)
    low = deal(rng, kinds("Fuzzers", "Analysis", "Exploits", "Reconnaissance"), 400, 238, 502, 1255)
    train = {
        Label.UNLABELLED: [normal[1], generic[1], rare[1], low[1]],
        Label.FRAUD: [generic[0], rare[0]],
        Label.LOW_RISK: [low[0]],
    }
    validation, test = (
        {Label.LEGIT: [normal[at]], Label.FRAUD: [generic[at], rare[at]], Label.LOW_RISK: [low[at]]} for at in (2, 3)
    )
    return Split(*(gather(rows, groups) for groups in (train, validation, test))).rescaled(min_max)


def _read_idx(folder: Path, name: str) -> tuple[Floats, NDArray[np.uint8]]:
    pixels = np.frombuffer(gzip.decompress((folder / f"{name}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    classes = np.frombuffer(gzip.decompress((folder / f"{name}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    return pixels.reshape(-1, 28 * 28).astype(np.float32) / np.float32(255), classes


def fashion(folder: Path, normal: int, target: int, low_risk: int | None, seed: int) -> Split:
    """GAD's sizes: 5,100 unlabelled images, 100 labels of each kind, and 1,000 : 100 : 100 held out, twice."""
    rng = np.random.default_rng(seed)
    (rows, classes), (test_rows, test_classes) = _read_idx(folder, "train"), _read_idx(folder, "t10k")
    anomalies = {Label.FRAUD: target} | ({} if low_risk is None else {Label.LOW_RISK: low_risk})
    pool, held_out, _ = deal(rng, classes == normal, 5000, 1000)
    train: Groups = {Label.UNLABELLED: [pool]}
    validation: Groups = {Label.LEGIT: [held_out]}
    test: Groups = {Label.LEGIT: deal(rng, test_classes == normal, 1000)[:1]}
    for label, kind in anomalies.items():
        hidden, known, held_out, _ = deal(rng, classes == kind, 100 // len(anomalies), 100, 100)
        train[Label.UNLABELLED].append(hidden)
        train[label], validation[label], test[label] = [known], [held_out], deal(rng, test_classes == kind, 100)[:1]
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
