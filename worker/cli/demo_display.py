"""What the demo shows while it runs, and when it ends."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from worker.cli.models import show_refit
from worker.cli.output import console
from worker.demo.subscriber import Received
from worker.demo.summary import KindResult, Summary
from worker.demo.traffic import NEW_KIND
from worker.outputs.alerts import Alert
from worker.text import shown

_SHOWN_ALERTS = 4


def _status(outcome: Received, total: int) -> str:
    return (
        f"{outcome.scored:>7,} of {total:,} scored  {outcome.events_per_second:>6,.0f} events/s  "
        f"{len(outcome.alerts):>4,} alerts  {outcome.dead_letters} dead letters"
    )


def _alert_line(alert: Alert) -> str:
    line = f"  {alert.kind:<6} {alert.event_id}  risk {alert.risk:.4f}  "
    return shown(line + " | ".join(reason.text for reason in alert.reasons[:2]))


@contextmanager
def _panel(events: int) -> Iterator[Callable[[Received], None]]:
    def draw(outcome: Received) -> None:
        lines = (Text(_alert_line(each), no_wrap=True, overflow="ellipsis") for each in outcome.alerts[-_SHOWN_ALERTS:])
        bar = ProgressBar(events, outcome.scored), Text()  # The bar does not end its line.
        live.update(Group(Text(_status(outcome, events)), *bar, *lines))

    with Live(console=console) as live:
        yield draw


@contextmanager
def _log(events: int) -> Iterator[Callable[[Received], None]]:
    """A few lines every other second, and the final counts."""
    latest, printed_at, printed_alerts = Received(), 0.0, 0

    def log(outcome: Received) -> None:
        nonlocal latest, printed_at, printed_alerts
        latest = outcome
        if time.monotonic() - printed_at >= 2 and 0 < outcome.scored < events:
            console.print(_status(outcome, events))
            for alert in outcome.alerts[printed_alerts:][-2:]:
                console.print(_alert_line(alert))
            printed_at, printed_alerts = time.monotonic(), len(outcome.alerts)

    yield log
    console.print(_status(latest, events))


def _heading(text: str) -> None:
    console.print(f"\n{text}", style="bold cyan")


class Terminal:
    announce = staticmethod(_heading)
    tell = staticmethod(console.print)
    watch = staticmethod(_panel if console.is_terminal else _log)
    show_refit = staticmethod(show_refit)


def _alerted(alerts: int, events: int) -> str:
    return f"{alerts:,} of {events:,}  {alerts / events:6.1%}" if events else ""


def _table(kinds: list[KindResult]) -> Table:
    table = Table("Truth", box=None)
    for title in ("Before the feedback", "After it"):
        table.add_column(title, justify="right")
    for row in kinds:
        table.add_row(
            f"{row.truth}: {row.kind}" if row.kind else row.truth,
            _alerted(row.alerts_before, row.events_before),
            _alerted(row.alerts_after, row.events_after),
            style="bold yellow" if row.kind == NEW_KIND else None,
        )
    return table


def show_summary(summary: Summary) -> None:
    _heading("Events that raised an alert, by what they really were")
    console.print(_table(summary.kinds), soft_wrap=False)
    console.print()
    if summary.new_kind_recall_before is not None:
        console.print(
            f"Alerts caught {summary.new_kind_recall_before:.0%} of the new kind of fraud before the feedback, and "
            f"{summary.new_kind_recall_after:.0%} after it.",
            style="bold yellow",
        )
    console.print(
        f"{summary.alerts:,} alerts in {summary.events_scored:,} events: {summary.alert_rate_before:.2%} of traffic "
        f"before the feedback, and {summary.alert_rate_after:.2%} after it."
    )
    if summary.precision is not None and summary.recall is not None:
        console.print(
            f"{summary.precision:.0%} of the alerts whose truth is known were fraud, and {summary.recall:.0%} of the "
            "fraud raised one."
        )
    if summary.alerts < sum(row.events_before + row.events_after for row in summary.kinds if row.truth == "fraud") / 2:
        console.print("There is far more fraud here than the alert budget allows for; raise CRAD_ALERTS__RATE.")
    for check, passed in summary.checks.items():
        console.print(f"{'ok' if passed else 'FAILED':>6}  {check}", style="green" if passed else "red")
