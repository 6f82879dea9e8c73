"""GAD under its authors' set-up, beside its one-centre ablation and the figures in their slides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import IsolationForest, RandomForestClassifier  # type: ignore[import-untyped, unused-ignore]
from torch import nn

from benchmarks.papers import splits
from benchmarks.papers.figures import auprc, auroc, lead, spread, verdict
from benchmarks.papers.networks import pretrained
from crad_models import Gad, Label
from crad_models.features import Floats
from crad_models.networks import in_blocks
from scripts.markdown import header, row

T_SHIRT, PULLOVER, DRESS, COAT, SHIRT, SNEAKER, BAG, BOOT = 0, 2, 3, 4, 6, 7, 8, 9
NAMES = "T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"
# The low-risk classes that the authors' scripts try with each target. Coats are always normal.
TRIED = {T_SHIRT: (PULLOVER, SHIRT, DRESS, BAG, BOOT), SHIRT: (PULLOVER, T_SHIRT, BAG, SNEAKER, None)}

_AUTHORS = Gad(pretraining_steps=0, cosine_decay=False, weight_decay=0.0, device="cpu")
# The authors shuffle all rows together. These batches hold the sets in about the same shares.
# 30 epochs of 5,300 images, and 10 of pretraining:
IMAGES = replace(
    _AUTHORS, steps=1230, steps_per_epoch=41, learning_rate=1e-4, pool_batch=123, auxiliary_batch=2, target_batch=3,
    marginal_share=100 / 5100,
)  # fmt: skip
IMAGE_PRETRAINING = 410
# 50 epochs of their 58,018 rows, of which one in 193 is a labelled target, and 30 of pretraining:
TABLES = replace(
    _AUTHORS, steps=15_000, steps_per_epoch=300, learning_rate=1e-5, pool_batch=191, auxiliary_batch=1, target_batch=1,
    marginal_share=1000 / 57_318,
)  # fmt: skip
TABLE_PRETRAINING = 13_600


class Grades(NamedTuple):
    auprc: float
    auroc: float

    def __str__(self) -> str:
        return f"{self.auprc:.1f} / {self.auroc:.1f}"


@dataclass(frozen=True)
class Task:
    """Each model and each forest comes with the slides' figures for it."""

    name: str
    cuts: list[splits.Split]
    models: dict[str, tuple[Gad, Grades]]
    isolation_forest: Grades
    random_forest: Grades


def unsw(folder: Path, seeds: int = 3) -> Iterator[str]:
    s_partial = Grades(74.7, 97.3)
    models = {
        # The authors' η of 20 is on 1.3 low-risk rows for each target, and their 10 on 3.3 marginal rows.
        "f-partial": (replace(TABLES, variant="f-partial", eta=20 * 4 / 3), Grades(79.1, 97.6)),
        "s-partial": (replace(TABLES, variant="s-partial", eta=10 * 10 / 9, auxiliary_batch=3), s_partial),
        "s-partial, η = 0": (replace(TABLES, variant="s-partial", eta=0.0), s_partial),
    }
    cuts = [splits.unsw(folder, seed) for seed in range(seeds)]
    return _tables([Task("UNSW-NB15", cuts, models, Grades(36.2, 84.0), Grades(78.3, 97.5))], TABLE_PRETRAINING)


def fashion(folder: Path, seeds: int = 2) -> Iterator[str]:
    """As in the authors' code, the cut is fixed, and a seed decides only the weights and the batches."""
    first, second, third = (
        [splits.fashion(folder, COAT, target, low_risk)] * seeds
        for target, low_risk in ((T_SHIRT, PULLOVER), (SHIRT, SNEAKER), (SHIRT, None))
    )

    def partial(f: Grades, s: Grades) -> dict[str, tuple[Gad, Grades]]:
        return {
            "f-partial": (replace(IMAGES, variant="f-partial"), f),
            "s-partial": (replace(IMAGES, variant="s-partial"), s),
        }

    con = {"con": (replace(IMAGES, variant="con"), Grades(78.3, 93.2))}
    tasks = [
        Task("FMNIST¹", first, partial(Grades(96.6, 99.3), Grades(97.1, 99.3)), Grades(25.5, 86.4), Grades(91.4, 98.6)),
        Task(
            "FMNIST²", second, partial(Grades(76.1, 92.7), Grades(72.6, 92.1)), Grades(10.7, 58.5), Grades(52.3, 86.1)
        ),
        Task("FMNIST³", third, con, Grades(15.8, 63.8), Grades(43.4, 84.2)),
    ]
    return _tables(tasks, IMAGE_PRETRAINING, forests_see_codes=True)


def classes(folder: Path, seeds: int = 5) -> Iterator[str]:
    """The slides do not name their classes, but an isolation forest's figures can be matched with theirs."""
    yield header("Target", "Low-risk", "Isolation forest")
    network = pretrained(splits.fashion(folder, COAT, SHIRT, None).train.rows, IMAGE_PRETRAINING, seed=0)
    for target, tried in TRIED.items():
        for low_risk in tried:
            codes = _encoded(splits.fashion(folder, COAT, target, low_risk), network)
            runs = [_isolation_forest(codes, seed) for seed in range(seeds)]
            yield row(NAMES[target], "none" if low_risk is None else NAMES[low_risk], _mean(runs))


def _tables(tasks: list[Task], pretraining_steps: int, *, forests_see_codes: bool = False) -> Iterator[str]:
    yield header(
        "Task", "Variant", "AUPRC", "Paper", "Gap", "AUROC", "Paper", "Gap", "One centre", "Second centre adds"
    )
    yardsticks = [header("Task", "Isolation forest", "Paper", "Random forest", "Paper")]
    for task in tasks:
        starts = [(cut, pretrained(cut.train.rows, pretraining_steps, seed)) for seed, cut in enumerate(task.cuts)]
        for name, (model, paper) in task.models.items():
            dual, single = (
                [_gad(replace(model, dual_centre=both), *start, seed) for seed, start in enumerate(starts)]
                for both in (True, False)
            )
            precision, area = zip(*dual, strict=True)
            one_centre = [run.auprc for run in single]
            yield row(
                task.name,
                name,
                *(spread(precision), paper.auprc, verdict(precision, paper.auprc)),
                *(spread(area), paper.auroc, verdict(area, paper.auroc)),
                *(spread(one_centre), lead(precision, one_centre)),
            )
        seen = [_encoded(*start) for start in starts] if forests_see_codes else task.cuts
        isolation, random = (
            _mean([forest(cut, seed) for seed, cut in enumerate(seen)])
            for forest in (_isolation_forest, _random_forest)
        )
        yardsticks.append(row(task.name, isolation, task.isolation_forest, random, task.random_forest))
    yield from yardsticks


def _gad(model: Gad, split: splits.Split, network: nn.Module, seed: int) -> Grades:
    fitted = replace(model, network=network, random_state=seed).fit(*split.train, validation=split.validation)
    return _grade(split, fitted.decision_function(split.test.rows))


def _isolation_forest(split: splits.Split, seed: int) -> Grades:
    forest = IsolationForest(random_state=seed).fit(split.train.of(Label.UNLABELLED))
    return _grade(split, -forest.score_samples(split.test.rows))


def _random_forest(split: splits.Split, seed: int) -> Grades:
    """The authors' baseline: the labelled rows, against as many of the pool as the commoner label has."""
    rows, labels = split.train
    labelled = np.flatnonzero(labels != Label.UNLABELLED)
    commoner = int(np.bincount(labels[labelled]).max())
    ordinary, _ = splits.deal(np.random.default_rng(seed), labels == Label.UNLABELLED, commoner)
    chosen = np.concatenate([labelled, ordinary])
    forest = RandomForestClassifier(random_state=seed).fit(rows[chosen], labels[chosen])
    return _grade(split, forest.predict_proba(split.test.rows)[:, list(forest.classes_).index(Label.FRAUD)])


def _encoded(split: splits.Split, network: nn.Module) -> splits.Split:
    """The authors give their random forest the pretrained codes of the images, not the pixels."""
    return split.rescaled(lambda _: lambda rows: in_blocks(network, torch.from_numpy(rows)).numpy())


def _grade(split: splits.Split, scores: Floats) -> Grades:
    return Grades(auprc(split.test.labels, scores), auroc(split.test.labels, scores))


def _mean(runs: list[Grades]) -> Grades:
    return Grades(*np.mean(runs, axis=0))
