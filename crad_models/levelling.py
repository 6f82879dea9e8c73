"""Levels the top of the ranking when the training data holds far more sure fraud than the alert budget covers.

The cut-off then falls among sure frauds. If those were ranked by how extreme they are, it would sit above all but
the worst past bursts, and later fraud would raise no alert at all.
"""

import torch
from torch import Tensor

_SURE_PART = 0.7  # The end of the stretch that `fraud_stretch` finds is already mixed with ordinary rows.
_LEAST_SURE_LOG_ODDS = 2.4
_UNSURE_FRAUD = 0.35  # This much of the known fraud always stays below the level.
_FEWEST_LABELS = 3
# A network rounds a flat top off, and so keeps the order. A slight, bounded fall undoes that.
_FALL, _DEEPEST_FALL = 0.2, 0.7


def fraud_stretch(is_known_fraud: Tensor) -> int:
    """How far down a ranking the rows are as rich in known fraud as anywhere, within two standard errors.

    Only some fraud is labelled, so that share stops rising where nearly every row is fraud.
    """
    known = is_known_fraud.cumsum(dim=0)
    if known[-1] < _FEWEST_LABELS:
        return 0
    rows = torch.arange(1, len(known) + 1, device=known.device)
    share = known / rows
    wilson_low = (known + 2 - 2 * (known * (1 - share) + 1).sqrt()) / (rows + 4)
    return int((share >= wilson_low[known >= _FEWEST_LABELS].max()).nonzero().max()) + 1


def sure_level(of_traffic: Tensor, of_fraud: Tensor, alert_rate: float) -> float | None:
    """The log odds above which to level, given those of the other rows and of known fraud, or None for no need."""
    ranked, order = torch.cat([of_traffic, of_fraud]).sort(descending=True)
    stretch = ranked[: round(_SURE_PART * fraud_stretch(order >= len(of_traffic)))]
    if not len(stretch):
        return None
    sure = stretch[stretch >= of_fraud.quantile(_UNSURE_FRAUD).clamp(min=_LEAST_SURE_LOG_ODDS)]
    # Levelling costs precision at the very top, so an overflow that may be chance is left alone.
    fewest_sure = len(sure) - 2 * len(sure) ** 0.5
    return float(sure[-1]) if fewest_sure > 2 * alert_rate * len(ranked) else None


def levelled(log_odds: Tensor, level: float) -> Tensor:
    return torch.minimum(log_odds, level - (_FALL * (log_odds - level)).clamp(0, _DEEPEST_FALL))
