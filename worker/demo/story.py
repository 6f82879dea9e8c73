"""The demo from start to end. Only the traffic and the analysts are scripted: the worker does the rest."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from crad_models import Model, load_model
from worker.demo import analysts
from worker.demo.stage import Stage
from worker.demo.subscriber import Outcome
from worker.demo.summary import Act, Summary, summarise
from worker.demo.traffic import NEW_KIND, Stretch, Traffic
from worker.files.table import Table
from worker.history.sample import FEWEST_EVENTS
from worker.registry.catalogue import Refit
from worker.settings import RefitSettings, Settings


class Audience(Protocol):
    def tell(self, text: str) -> None: ...

    def watch(self, events: int) -> AbstractContextManager[Callable[[Outcome], None]]: ...

    def show_refit(self, refit: Refit) -> None: ...


def play(stage: Stage, traffic: Traffic, settings: Settings, seed: int, audience: Audience) -> Summary:
    """A model must have been published."""

    def serving() -> Model:
        return load_model(stage.store.file(stage.store.serving() or ""), settings.device)

    def act(stretch: Stretch, *earlier: Table) -> Act:
        model = serving()
        audience.tell(f"\nStreaming {len(stretch.events):,} events through `crad run`, with model {model.version}.")
        if (stretch.truth["kind"] == NEW_KIND).any() and stretch is traffic.before:
            audience.tell(f"Among them is a kind of fraud that the model has never seen: {NEW_KIND}.")
        with audience.watch(len(stretch.events)) as show:
            outcome = stage.stream(stretch, model.detector.schema, settings.events, show)
        return Act(stretch, model, outcome, list(earlier))

    before = act(traffic.before, traffic.history)
    verdicts = analysts.verdicts(traffic.before.truth, before.outcome.alerted, np.random.default_rng(seed))
    chargebacks = sum(each.source == "chargeback" for each in verdicts)
    audience.tell(
        f"\nSimulated analysts review {len(verdicts) - chargebacks} alerts, and {chargebacks} chargebacks come in."
    )
    stage.give_feedback(verdicts)

    refit, enough = None, RefitSettings().after_labels
    if len({each.event_id for each in verdicts} & set(map(bytes.decode, before.outcome.scored_ids))) < enough:
        audience.tell(f"A refit starts after {enough} new labels, so there is none.")
    elif before.outcome.scored >= FEWEST_EVENTS:
        audience.tell("The worker joins them to its feature log, and refits. That takes some twenty seconds.")
        audience.show_refit(refit := stage.await_refit())
    after = act(traffic.after, traffic.history, traffic.before.events)
    return summarise(before, after, len(verdicts), refit, stage.worker.stop())
