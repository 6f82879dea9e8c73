"""Decides whether a challenger replaces the champion. No IO.

Analysts mostly label the champion's own alerts, so precision on labels would flatter it. The models are compared
by the fraud that each catches at the same alert rate on unlabelled traffic.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crad_models.features import Mask
from worker.registry.catalogue import Figure
from worker.training.hold_out import FraudGroups, HoldOutScores

FEWEST_FRAUDS = 5  # In the hold-out, so about 20 in all.

_SURE = 1.645  # Standard errors: one chance in twenty, one-sided.
_MATERIAL = 0.02
_TOLERATED_LOSS = 0.05  # Of the earlier fraud. Refusing a larger loss stops a burst of wrong labels.
_MOST_MISSED_WEIGHT = 5
_WIDE = 4  # A new kind of fraud may push old kinds past the cut-off, but not past this many budgets.
_RATE_FACTOR, _RECENT_FACTOR, _SILENT_FACTOR = 1.5, 3, 10
_FLAT = 1e-3


class GateDecision(NamedTuple):
    outcome: Literal["passed", "kept", "refused"]
    reason: str
    figures: list[Figure]


class Change(NamedTuple):
    """The challenger's share of some events less the champion's, and that over its standard error."""

    share: float
    sureness: float

    @classmethod
    def between(cls, champion: Mask, challenger: Mask, weights: NDArray[np.float64] | float = 1) -> Change:
        """A paired test: only the events on which the two differ count as evidence."""
        weights = np.broadcast_to(weights, champion.shape)
        differences = weights * (challenger.astype(np.float64) - champion)
        if not differences.any():
            return cls(0, 0)
        return cls(differences.sum() / weights.sum(), differences.sum() / np.sqrt(np.square(differences).sum()))

    def fell(self, by: float = _MATERIAL) -> bool:
        return self.share <= -by and self.sureness <= -_SURE

    def rose(self, by: float = _MATERIAL) -> bool:
        return self.share >= by and self.sureness >= _SURE


def _over(alerts: Mask, rate: float) -> bool:
    """Whether there are more alerts than this rate and chance explain."""
    return bool(alerts.sum() > rate * len(alerts) + 3 * np.sqrt(rate * len(alerts)) + 1)


def _under(alerts: Mask, rate: float) -> bool:
    return bool(alerts.sum() < rate * len(alerts) - 3 * np.sqrt(rate * len(alerts)))


@dataclass(frozen=True)
class Gate:
    champion: HoldOutScores
    challenger: HoldOutScores
    fraud: FraudGroups
    rate: float

    def rule(self) -> GateDecision:
        if reason := self._broken():
            return GateDecision("refused", reason, [])
        if reason := self._off_rate():
            return GateDecision("refused", reason, self._figures())
        if self._wakes_a_silent_champion():
            return GateDecision(
                "passed", "it catches known fraud, and the champion hardly alerts at all", self._figures()
            )
        if reason := self._worse():
            return GateDecision("refused", reason, self._figures())
        if not self.champion.knows_fraud:
            if self.fraud.held_out.any() and not self._beats_chance():
                return GateDecision(
                    "kept", "it ranks held-out fraud no better than chance, so the labels may be wrong", self._figures()
                )
            return GateDecision("passed", "it is sound, and the champion knew no fraud", self._figures())
        if (frauds := self.fraud.held_out.sum()) < FEWEST_FRAUDS:
            reason = f"too little evidence: the hold-out has {frauds} frauds, and a verdict takes {FEWEST_FRAUDS}"
            return GateDecision("kept", reason, self._figures())
        if reason := self._better():
            return GateDecision("passed", reason, self._figures())
        return GateDecision("kept", "it is not clearly better than the champion", self._figures())

    def _broken(self) -> str | None:
        scores = self.challenger
        if not all(
            np.isfinite(each.score).all() for each in (scores.calm, scores.recent, scores.fraud, scores.cleared)
        ):
            return "some of its scores are not finite"
        low, top = np.quantile(scores.calm.score, [0.25, 1 - self.rate / 2])
        return (
            "it has collapsed: it gives all traffic about one score" if top - low <= _FLAT * abs(low) + 1e-9 else None
        )

    def _off_rate(self) -> str | None:
        calm, recent, before = self.challenger.calm.alert, self.challenger.recent.alert, self.champion.recent.alert
        if self._misses_budget(self.challenger):
            return f"its alert rate is off: {calm.mean():.3%} of calm traffic, for a budget of {self.rate:.3%}"
        found, false = self._only_by(self.challenger, self.champion)
        fraud_surge = found >= FEWEST_FRAUDS and found > false
        floods = _over(recent, _RECENT_FACTOR * max(self.rate, before.mean())) and not fraud_surge
        if floods or _under(recent, min(self.rate, before.mean()) / _RECENT_FACTOR):
            return (
                f"its alert rate is off: {recent.mean():.3%} of recent traffic, to the champion's {before.mean():.3%}"
            )
        return None

    def _wakes_a_silent_champion(self) -> bool:
        """The fraud that such a champion knows is no longer in the traffic, so it is no yardstick."""
        before, now = (scores.fraud.alert[self.fraud.held_out] for scores in (self.champion, self.challenger))
        silent = self.champion.calm.alert.mean() < self.rate / _SILENT_FACTOR
        return bool(silent) and Change.between(before, now).rose() and self._beats_chance()

    def _beats_chance(self) -> bool:
        caught = self._caught(_WIDE)[1][self.fraud.held_out]
        by_chance = len(caught) * min(1, _WIDE * self.rate)
        return bool(caught.sum() > min(by_chance + 3 * np.sqrt(by_chance), (by_chance + len(caught)) / 2))

    def _worse(self) -> str | None:
        before, now = (each[self.fraud.established] for each in self._caught(_WIDE))
        if Change.between(before, now).fell(_TOLERATED_LOSS):
            return (
                "it is worse: it has lost fraud that was known before, so the newer labels may be wrong, or "
                "show more fraud than the alert budget covers"
            )
        if self._recall.fell():
            return "it is worse: it catches less of the known fraud at the same alert rate"
        silenced, false = self._only_by(self.champion, self.challenger)
        as_deployed = Change.between(self.champion.fraud.alert, self.challenger.fraud.alert, self._weights)
        if as_deployed.fell(_TOLERATED_LOSS) and silenced > false:
            return "it is worse: its cut-offs would silence alerts that are mostly confirmed fraud"
        return None

    def _better(self) -> str | None:
        before, now = (scores.catches(scores.calm, self.rate) for scores in (self.champion, self.challenger))
        by_chance = float((now & ~before).mean())
        if self._recall.rose(_MATERIAL + by_chance):
            return "it catches more of the known fraud at the same alert rate"
        # If it cannot even rank the fraud labels, they may be noise, and the lesser gains below are not worth the risk.
        if self._caught(_WIDE)[1][self.fraud.held_out].mean() < 0.5:
            return None
        if self._misses_budget(self.champion):
            return "it is no worse, and the champion's alert rate is off"
        before, now = (scores.catches(scores.cleared, self.rate) for scores in (self.champion, self.challenger))
        if Change.between(before, now).fell() and now.sum() <= 0.75 * before.sum():
            return "it is no worse, and raises fewer of the alerts that analysts cleared"
        return None

    def _misses_budget(self, scores: HoldOutScores) -> bool:
        return _over(scores.calm.alert, self.rate * _RATE_FACTOR) or _under(scores.calm.alert, self.rate / _RATE_FACTOR)

    def _only_by(self, one: HoldOutScores, other: HoldOutScores) -> tuple[int, int]:
        """How many held-out frauds, and cleared events, only the first model alerts on."""
        fraud = one.fraud.alert & ~other.fraud.alert & self.fraud.held_out
        return int(fraud.sum()), int((one.cleared.alert & ~other.cleared.alert).sum())

    def _caught(self, budgets: float = 1) -> tuple[Mask, Mask]:
        rate = budgets * self.rate
        return self.champion.catches(self.champion.fraud, rate), self.challenger.catches(self.challenger.fraud, rate)

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        """Fraud that raised no alert is labelled less often, so it counts for more, up to a half of the whole."""
        missed = self.fraud.missed
        return np.where(missed, np.clip((~missed).sum() / max(1, int(missed.sum())), 1, _MOST_MISSED_WEIGHT), 1.0)

    @cached_property
    def _recall(self) -> Change:
        return Change.between(*self._caught(), self._weights)

    def _figures(self) -> list[Figure]:
        both, fraud = (self.champion, self.challenger), self.fraud
        shares = {
            "alerts on calm traffic": [scores.calm.alert for scores in both],
            "alerts on recent traffic": [scores.recent.alert for scores in both],
            "held-out fraud that had alerted": [each[fraud.held_out & ~fraud.missed] for each in self._caught()],
            "held-out fraud that was missed": [each[fraud.missed] for each in self._caught()],
            "fraud in the training file": [each[~fraud.held_out] for each in self._caught()],
            f"earlier fraud, within {_WIDE} budgets": [each[fraud.established] for each in self._caught(_WIDE)],
            "held-out legit and low-risk": [scores.catches(scores.cleared, self.rate) for scores in both],
        }
        return [
            Figure(name, len(before), float(before.mean()), float(now.mean()))
            for name, (before, now) in shares.items()
            if len(before)
        ]
