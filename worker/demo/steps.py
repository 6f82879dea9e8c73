"""The demo from start to end. Only the traffic and the analysts are scripted: the worker does the rest."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from worker.demo import analysts
from worker.demo.deployment import DemoDeployment
from worker.demo.subscriber import Received
from worker.demo.summary import Phase, Summary, summarise
from worker.demo.traffic import NEW_KIND, DemoEvents, DemoTraffic
from worker.feature_log.sample import FEWEST_EVENTS
from worker.feedback.message import Feedback
from worker.files.table import Table
from worker.registry.catalogue import RefitRecord
from worker.settings import RefitSettings


class Display(Protocol):
    def announce(self, heading: str) -> None: ...

    def tell(self, text: str) -> None: ...

    def watch(self, events: int) -> AbstractContextManager[Callable[[Received], None]]: ...

    def show_refit(self, refit: RefitRecord) -> None: ...


def run_demo(deployment: DemoDeployment, traffic: DemoTraffic, seed: int, display: Display) -> Summary:
    """A model must have been published."""

    def phase(batch: DemoEvents, *earlier: Table) -> Phase:
        model = deployment.serving()
        display.announce(f"Streaming {len(batch.events):,} events at a set pace, scored by model {model.version}")
        if batch is traffic.before:
            _introduce(batch, display)
        with display.watch(len(batch.events)) as show:
            outcome = deployment.stream(batch, model.detector.schema, show)
        return Phase(batch, model, outcome, list(earlier))

    before = phase(traffic.before, traffic.history)
    verdicts = analysts.verdicts(traffic.before.truth, before.outcome.alerted, np.random.default_rng(seed))
    refit = _learn(deployment, verdicts, before.outcome, display)
    after = phase(traffic.after, traffic.history, traffic.before.events)
    return summarise(before, after, len(verdicts), refit, deployment.worker.stop())


def _introduce(batch: DemoEvents, display: Display) -> None:
    if (batch.truth["kind"] == NEW_KIND).any():
        display.tell(f"Among them is a kind of fraud that the model has never seen: {NEW_KIND}.")
    if batch.broken:
        display.tell(f"{len(batch.broken)} more records are broken on purpose, and should become dead letters.")
    display.tell("A `target` alert resembles known fraud; a `novel` one is only unlike normal traffic.")


def _learn(
    deployment: DemoDeployment, verdicts: list[Feedback], outcome: Received, display: Display
) -> RefitRecord | None:
    chargebacks = sum(each.source == "chargeback" for each in verdicts)
    display.announce(f"Simulated feedback: {len(verdicts) - chargebacks} alerts reviewed, {chargebacks} chargebacks")
    deployment.give_feedback(verdicts)

    labels = len({each.event_id for each in verdicts} & set(map(bytes.decode, outcome.scored_ids)))
    enough = RefitSettings().after_labels
    if labels < enough or outcome.scored < FEWEST_EVENTS:
        display.tell(
            f"That labels {labels} of {outcome.scored:,} events. The worker refits once it has {enough} labels and "
            f"{FEWEST_EVENTS} events, so the model stays as it is."
        )
        return None
    display.tell("The worker trains a challenger on them, which must beat the serving champion on the latest events.")
    refit = deployment.await_refit()
    display.show_refit(refit)
    return refit
