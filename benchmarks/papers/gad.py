"""GAD, beside its single-centre ablation and the figures in its authors' slides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sklearn.ensemble import IsolationForest  # type: ignore[import-untyped, unused-ignore]

from benchmarks.papers import splits
from benchmarks.papers.figures import auprc, auroc, header, row, spread, verdict
from crad_models import Gad, Label
from crad_models.gad import Variant

T_SHIRT, TROUSER, PULLOVER, DRESS, COAT, SHIRT = 0, 1, 2, 3, 4, 6


@dataclass(frozen=True)
class Task:
    """`paper` holds each variant's AUPRC and AUROC, and `paper_forest` an isolation forest's AUPRC."""

    name: str
    split: Callable[[int], splits.Split]
    model: Gad
    paper: dict[Variant, tuple[float, float]]
    paper_forest: float


def unsw(folder: Path, seeds: int = 5) -> Iterator[str]:
    paper: dict[Variant, tuple[float, float]] = {"f-partial": (79.1, 97.6), "s-partial": (74.7, 97.3)}
    return _table([Task("UNSW-NB15", partial(splits.unsw, folder), Gad(), paper, 36.2)], seeds)


def fashion(folder: Path, seeds: int = 3) -> Iterator[str]:
    """The slides do not name their classes. Ours are one choice that lies apart and one that overlaps."""
    model = Gad(steps=800, input_dropout=0.2)
    apart, overlapping, conventional = (
        partial(splits.fashion, folder, *classes)
        for classes in ((T_SHIRT, DRESS, TROUSER), (PULLOVER, COAT, SHIRT), (PULLOVER, COAT, None))
    )
    tasks = [
        Task("FMNIST¹", apart, model, {"f-partial": (96.6, 99.3), "s-partial": (97.1, 99.3)}, 25.5),
        Task("FMNIST²", overlapping, model, {"f-partial": (76.1, 92.7), "s-partial": (72.6, 92.1)}, 10.7),
        Task("FMNIST³", conventional, model, {"con": (78.3, 93.2)}, 15.8),
    ]
    return _table(tasks, seeds)


def _table(tasks: list[Task], seeds: int) -> Iterator[str]:
    yield header(
        "Task", "Variant", "AUPRC", "Paper", "Gap", "AUROC", "Paper", "Gap", "One centre, AUPRC", "Forest, ours/paper"
    )
    for task in tasks:
        cuts = [task.split(seed) for seed in range(seeds)]
        forest = sum(_forest(split, seed) for seed, split in enumerate(cuts)) / seeds
        for variant, (paper_auprc, paper_auroc) in task.paper.items():
            precision, area = _runs(replace(task.model, variant=variant), cuts)
            single, _ = _runs(replace(task.model, variant=variant, dual_centre=False), cuts)
            yield row(
                task.name,
                variant,
                *(spread(precision), paper_auprc, verdict(precision, paper_auprc)),
                *(spread(area), paper_auroc, verdict(area, paper_auroc)),
                spread(single),
                f"{forest:.1f}/{task.paper_forest}",
            )


def _runs(model: Gad, cuts: list[splits.Split]) -> tuple[list[float], list[float]]:
    """Each seed's AUPRC and AUROC."""
    graded = []
    for seed, split in enumerate(cuts):
        fitted = replace(model, random_state=seed).fit(*split.train, validation=split.validation)
        graded.append((split.test.labels, fitted.decision_function(split.test.rows)))
    return [auprc(*run) for run in graded], [auroc(*run) for run in graded]


def _forest(split: splits.Split, seed: int) -> float:
    """The slides give an isolation forest's figure too, so it shows how far our task is from theirs."""
    forest = IsolationForest(random_state=seed).fit(split.train.rows[split.train.labels == Label.UNLABELLED])
    return auprc(split.test.labels, -forest.score_samples(split.test.rows))
