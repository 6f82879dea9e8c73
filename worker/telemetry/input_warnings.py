"""Says in the log when the input goes wrong, without a line for every event."""

import logging

from worker.events.batch import Decoded
from worker.events.records import Refusal
from worker.telemetry.logs import Throttle

log = logging.getLogger(__name__)

_SUSPICIOUS_RUN = 1000


class InputWarnings:
    def __init__(self) -> None:
        self._absent_for: dict[str, int] = {}
        self._throttle = Throttle()

    def refused(self, refusals: list[Refusal]) -> None:
        for refusal in {refusal.fault: refusal for refusal in refusals}.values():
            if self._throttle.admits(refusal.fault):
                log.warning("dead letter from %s partition %d offset %d: %s", *refusal.source, refusal.reason)

    def observe(self, decoded: Decoded) -> None:
        self.refused(decoded.refusals)
        if events := len(decoded.events):
            absent = (field for field, missing in decoded.missing.items() if missing == events)
            self._absent_for = {field: self._absent_for.get(field, 0) + events for field in absent}
        for field, run in self._absent_for.items():
            if run >= _SUSPICIOUS_RUN and self._throttle.admits(("absent", field)):
                log.warning("the last %d events had no `%s`, which the model reads; was it renamed?", run, field)
