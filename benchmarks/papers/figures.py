"""Grades scores, and writes our figures beside a paper's as rows of a Markdown table."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import auc, precision_recall_curve, roc_auc_score  # type: ignore[import-untyped, unused-ignore]

from crad_models import Label
from crad_models.features import Floats, Labels

TOLERANCE = 2.0


def auroc(labels: Labels, scores: Floats) -> float:
    return 100 * float(roc_auc_score(labels == Label.FRAUD, scores))


def auprc(labels: Labels, scores: Floats) -> float:
    """By trapezoids, as GAD's authors take it. Where many scores tie, this is above the average precision."""
    precision, recall, _ = precision_recall_curve(labels == Label.FRAUD, scores)
    return 100 * float(auc(recall, precision))


def spread(runs: Sequence[float]) -> str:
    return f"{np.mean(runs):.1f} ± {np.std(runs):.1f}"


def verdict(runs: Sequence[float], paper: float) -> str:
    gap = round(float(np.mean(runs)), 1) - paper
    return f"{gap:+.1f}" + (" **miss**" if round(gap, 1) < -TOLERANCE else "")


def lead(runs: Sequence[float], others: Sequence[float]) -> str:
    """The mean difference between runs that share a seed, and its least and greatest."""
    differences = np.subtract(runs, others)
    return f"{differences.mean():+.1f} ({differences.min():+.1f} to {differences.max():+.1f})"
