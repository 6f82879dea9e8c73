"""The reasons that most often come first in alerts."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from crad_models import Detector, Label, Reason
from worker.offline.evaluation.scored import ScoredFile
from worker.outputs.reasons import likelier
from worker.text import number, shown

MOST_EXPLAINED = 2000
_MOST_SHOWN = 10


@dataclass(frozen=True)
class LeadingReason:
    """Such as: `amount` `is high`, with the labels of the alerts that it leads. Its text is safe to show."""

    field: str
    finding: str
    detail: str
    labels: Counter[Label]


@dataclass(frozen=True)
class LeadingReasons:
    """`commonest` may leave out some of the `explained` alerts, which are a sample if there are many."""

    explained: int
    commonest: list[LeadingReason]

    @property
    def others(self) -> int:
        return self.explained - sum(reason.labels.total() for reason in self.commonest)


def leading_reasons(detector: Detector, scored: ScoredFile) -> LeadingReasons:
    rows = np.flatnonzero(scored.scores.alert)
    if len(rows) > MOST_EXPLAINED:
        rows = np.random.default_rng(0).choice(rows, MOST_EXPLAINED, replace=False)
    explanations = detector.explain(scored.features[rows], scored.scores.kind[rows], 1) if len(rows) else []

    groups: defaultdict[tuple[str, str], list[tuple[Reason, Label]]] = defaultdict(list)
    for reasons, label in zip(explanations, scored.labels[rows], strict=True):
        for reason in reasons:
            groups[reason.field, _finding(reason).casefold()].append((reason, Label(label)))
    commonest = sorted(groups.values(), key=len, reverse=True)[:_MOST_SHOWN]
    return LeadingReasons(len(rows), [_summary(group) for group in commonest])


def _finding(reason: Reason) -> str:
    """High and low values stay apart: tiny amounts and huge ones are different kinds of fraud."""
    if reason.value is None:
        return "is missing"
    if isinstance(reason.value, float) and isinstance(reason.usual, float):
        return "is high" if reason.value > reason.usual else "is low"
    return f"is {shown(reason.value)}"


def _summary(group: list[tuple[Reason, Label]]) -> LeadingReason:
    first = group[0][0]
    usual = number(first.usual) if isinstance(first.usual, float) else shown(first.usual or "missing")
    detail = f"usually {usual}"
    if first.usual_range and first.usual_range[0] != first.usual_range[1]:
        detail += f" ({number(first.usual_range[0])} to {number(first.usual_range[1])})"
    if values := [reason.value for reason, _ in group if isinstance(reason.value, float)]:
        detail = f"about {number(median_low(values))} here; {detail}"
    if lifts := [reason.lift for reason, _ in group if reason.lift]:
        detail += f"; {likelier(median_low(lifts))}"
    return LeadingReason(shown(first.field), _finding(first), detail, Counter(label for _, label in group))
