"""What the serving model really did on the latest events, as the feature log shows it."""

import numpy as np

from crad_models import AlertKind, Model
from crad_models.baseline import SHIFTED
from worker.doctor.findings import Findings
from worker.feature_log.latest import latest_scored
from worker.settings import Settings
from worker.text import counted, percent
from worker.training.drift import Drift
from worker.training.probation import RUNAWAY, window

_MOST_NAMED = 5


def check_serving(section: Findings, settings: Settings, model: Model) -> float | None:
    """Gives the share of them that raised an alert, if enough were scored."""
    description = model.detector.description
    expected = description.calibration.alert_rate
    if not (rows := latest_scored(settings, model.version, window(description.calibration.budget.rate))):
        return None
    drift, kinds = Drift(description), rows.facts["kind"]
    drift.observe(rows)
    indices, share = drift.indices(), np.count_nonzero(kinds) / len(rows)
    did = f"it alerted on {percent(share)} of the latest {counted(len(rows), 'event')} that it scored"
    if indices.alerts > RUNAWAY:
        section.warn(
            f"{did}, and on {indices.alerts:.0f} times its usual {percent(expected)} in the last hours; "
            f"{np.count_nonzero(kinds == AlertKind.NOVEL):,} alerts were `novel`. Unless this is a wave of fraud, "
            "check the fields' units, or run `crad models rollback` or `crad refit`"
        )
    elif indices.alerts < 1 / RUNAWAY:
        section.warn(f"{did}, against {percent(expected)} when it was fitted; check the fields, or run `crad refit`")
    else:
        section.ok(did)
    shifted = sorted(
        (name for name, index in indices.fields.items() if index > SHIFTED), key=indices.fields.__getitem__
    )
    if shifted:
        named = ", ".join(f"`{name}` ({indices.fields[name]:.2f})" for name in shifted[::-1][:_MOST_NAMED])
        section.warn(f"{counted(len(shifted), 'field')} drifted, most of all {named}; if it lasts, a refit follows it")
    return share if indices.fields else None
