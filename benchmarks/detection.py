"""The default detector beside tree ensembles, on tasks that are given as folders.

    python -m benchmarks.detection FOLDER [--models crad,lightgbm,...] [--tasks a,b] [--seeds 0,1]
    python -m benchmarks.detection --simulated

FOLDER/TASK/SEED holds train.parquet (`event_id`, features, `label`), test.parquet (no labels) and truth.parquet
(`event_id`, `truth`, `weight`). It prints each model's AUPRC in percent, as a mean over the seeds, and then each
seed's AUPRC and the precision of its top 0.5%.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from lightgbm import LGBMClassifier
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, IsolationForest
from sklearn.metrics import average_precision_score

from crad_models import AlertBudget, AlertKind, Label, Recipe, fit_detector
from crad_models.features import Labels
from worker.behaviour.files import read_features
from worker.demo.simulator import simulate
from worker.demo.traffic import labelled_history
from worker.files.reader import read_table
from worker.files.table import Table
from worker.offline.fitting import TrainingData
from worker.settings import Settings

Figures = dict[str, float]


@dataclass(frozen=True)
class Task:
    train: Table
    test: Table
    truth: pl.DataFrame
    seed: int

    @classmethod
    def read(cls, folder: Path) -> Task:
        train, test = read_table(folder / "train.parquet"), read_table(folder / "test.parquet")
        truth = pl.read_parquet(folder / "truth.parquet")
        return cls(train, test, test.frame.join(truth, on="event_id", maintain_order="left"), int(folder.name))

    def auprc(self, scores: NDArray[Any]) -> float:
        return 100 * float(average_precision_score(self.truth["truth"], scores, sample_weight=self.truth["weight"]))

    def figures(self, scores: NDArray[Any]) -> Figures:
        """AUPRC, and the precision of the top 0.5% of traffic."""
        ranked = self.truth[np.argsort(-scores, kind="stable")]
        top = ranked.filter(pl.col("weight").cum_sum() - pl.col("weight") < 0.005 * pl.col("weight").sum())
        return {"auprc": self.auprc(scores), "precision": 100 * float(np.average(top["truth"], weights=top["weight"]))}

    def matrices(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return tree_matrices(self.train.frame.drop("label"), self.test.frame)


def tree_matrices(train: pl.DataFrame, test: pl.DataFrame) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each category as its rank among the values, and a time as its hour."""
    rows = pl.concat([train, test]).drop("event_id")
    coded = rows.with_columns(pl.col(pl.String).rank("dense"), pl.col(pl.Datetime).dt.hour())
    matrix = coded.cast(pl.Float32).fill_null(-1).to_numpy()
    return matrix[: len(train)], matrix[len(train) :]


def crad(task: Task, recipe: Recipe, without: tuple[Label, ...] = ()) -> Figures:
    """As `crad fit` with no options. Rows with a label in `without` lose it."""
    data = TrainingData.read(task.train, Settings())
    data = replace(data, labels=_less(data.labels, without))
    detector = data.fit(Settings(), task.seed, lambda done: None, recipe)
    scores = detector.score(read_features(task.test, detector.schema))
    fraud = task.truth["truth"].to_numpy() == 1
    figures = task.figures(scores.score) | {"novelty_auprc": task.auprc(scores.novelty)}
    for kind in (AlertKind.TARGET, AlertKind.NOVEL):
        figures[f"{kind.name.lower()}_alerts"] = float((scores.kind == kind).sum())
        figures[f"{kind.name.lower()}_fraud"] = float((scores.kind == kind)[fraud].sum())
    return figures


def held_out(task: Task) -> Figures:
    """Fits on 70% of the training file. The rest is fresh traffic with the same mix, which the test file is not."""
    data, settings = TrainingData.read(task.train, Settings()), Settings()
    kept = np.random.default_rng(task.seed).random(len(data.labels)) < 0.7
    detector = data[kept].fit(settings, task.seed, lambda done: None)
    return task.figures(detector.score(read_features(task.test, detector.schema)).score) | {
        "alerts": float(detector.score(data.features[~kept]).alert.sum()),
        "alerts_asked_for": settings.alerts.rate * float((~kept).sum()),
    }


def simulated() -> None:
    """Prints the alert rate on two million fresh payments, and on their low-risk and fraudulent kinds."""
    rng, name = np.random.default_rng(0), Path("simulated")
    data = TrainingData.read(Table.of(name, labelled_history(500_000, rng)), Settings())
    fresh = simulate(2_000_000, rng, "new")
    schema, labels = data.guessed.schema, data.labels
    features = read_features(Table.of(name, fresh), schema)
    for rate, without in ((1e-4, ()), (1e-3, ()), (5e-3, ()), (5e-3, (Label.LOW_RISK,))):
        detector = fit_detector(schema, data.features, _less(labels, without), budget=AlertBudget(rate=rate))
        alert = detector.score(features).alert
        by_truth = (f"{truth}={alert[fresh['truth'] == truth].mean():.2%}" for truth in ("low_risk", "fraud"))
        print(f"asked={rate:.2%}", f"low_risk_labels={not without}", f"all={alert.mean():.4%}", *by_truth, flush=True)


def _less(labels: Labels, without: tuple[Label, ...]) -> Labels:
    return np.where(np.isin(labels, without), Label.UNLABELLED, labels).astype(np.int8)


def classifier(task: Task, make: Callable[[], Any]) -> Figures:
    """Unlabelled rows count as not fraud."""
    train, test = task.matrices()
    model = make().fit(train, task.train.frame["label"].eq_missing("fraud").to_numpy())
    return task.figures(model.predict_proba(test)[:, 1])


def best_lightgbm(task: Task) -> Figures:
    """The best of three sizes by its AUPRC on the test rows, which flatters it."""
    sizes = (partial(LIGHTGBM, num_leaves=leaves, n_estimators=trees) for leaves, trees in SIZES)
    return max((classifier(task, make) for make in sizes), key=lambda figures: figures["auprc"])


def isolation_forest(task: Task) -> Figures:
    train, test = task.matrices()
    return task.figures(-IsolationForest(random_state=0).fit(train).score_samples(test))


SIZES = (4, 300), (15, 300), (63, 600)
LIGHTGBM = partial(
    LGBMClassifier,
    learning_rate=0.03,
    min_child_samples=10,
    reg_lambda=5,
    colsample_bytree=0.5,
    subsample=0.7,
    subsample_freq=1,
    n_jobs=1,
    verbose=-1,
)
MODELS: dict[str, Callable[[Task], Figures]] = {
    "crad": partial(crad, recipe=Recipe()),
    "lightgbm": best_lightgbm,
    "extratrees": partial(classifier, make=partial(ExtraTreesClassifier, 200, min_samples_leaf=3, random_state=0)),
    "iforest": isolation_forest,
    "held-out": held_out,
    "no-labels": partial(crad, recipe=Recipe(), without=tuple(Label)),
    "no-cleaning": partial(crad, recipe=Recipe(most_cleaned=0)),
    "no-boosting": partial(crad, recipe=Recipe(boosting_weight=0)),
    "no-forest": partial(crad, recipe=Recipe(forest_weight=0)),
    "no-gad": partial(crad, recipe=Recipe(gad_weight=0)),
    "no-neighbours": partial(crad, recipe=Recipe(neighbour_weight=0)),
    "no-synthetic-rows": partial(crad, recipe=Recipe(synthetic=False)),
    "one-centre": partial(crad, recipe=Recipe(dual_centre=False)),
    "no-low-risk-labels": partial(crad, recipe=Recipe(), without=(Label.LOW_RISK,)),
}


def main() -> None:
    words = partial(str.split, sep=",")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", type=Path, nargs="?")
    source.add_argument("--simulated", action="store_true", help="measure alert rates on simulated payments")
    parser.add_argument("--models", type=words, default=list(MODELS)[:4], help=f"any of {', '.join(MODELS)}")
    parser.add_argument("--tasks", type=words)
    parser.add_argument("--seeds", type=words)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.simulated:
        simulated()
        return
    for model in args.models:
        means = []
        for name in args.tasks or sorted(path.name for path in args.folder.iterdir()):
            runs = []
            for seed in args.seeds or sorted(path.name for path in (args.folder / name).iterdir()):
                task, start = Task.read(args.folder / name / seed), time.process_time()
                runs.append(MODELS[model](task) | {"cpu_seconds": time.process_time() - start})
            mean = pl.DataFrame(runs).mean().row(0, named=True)
            by_seed = " ".join(f"{run['auprc']:.1f}/{run['precision']:.0f}" for run in runs)
            print(model, name, *(f"{key}={value:.1f}" for key, value in mean.items()), f"[{by_seed}]", flush=True)
            means.append(mean["auprc"])
        print(model, f"mean auprc={np.mean(means):.2f}", flush=True)


if __name__ == "__main__":
    main()
