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
from worker.demo.subscriber import Outcome
from worker.demo.summary import Summary
from worker.demo.traffic import NEW_KIND
from worker.events.alerts import Alert

_SHOWN_ALERTS = 8


def _status(outcome: Outcome, total: int) -> str:
    return (
        f"{outcome.scored:>7,} of {total:,} scored  {outcome.events_per_second:>6,.0f} events/s  "
        f"{len(outcome.alerts):>4,} alerts  {outcome.dead_letters} dead letters"
    )


def _alert_line(alert: Alert) -> str:
    line = f"  {alert.kind:<6} {alert.event_id}  risk {alert.risk:.4f}  "
    line += " | ".join(reason.text for reason in alert.reasons[:2])
    return "".join(character if character.isprintable() else " " for character in line)


@contextmanager
def live_view(events: int) -> Iterator[Callable[[Outcome], None]]:
    """A panel in a terminal; elsewhere, a few lines every other second."""
    printed_at, printed_alerts = 0.0, 0

    def draw(outcome: Outcome) -> None:
        lines = (Text(_alert_line(each), no_wrap=True, overflow="ellipsis") for each in outcome.alerts[-_SHOWN_ALERTS:])
        live.update(Group(Text(_status(outcome, events), "bold"), ProgressBar(events, outcome.scored), Text(), *lines))

    def log(outcome: Outcome) -> None:
        nonlocal printed_at, printed_alerts
        if time.monotonic() - printed_at >= 2 and outcome.scored:
            console.print(_status(outcome, events))
            for alert in outcome.alerts[printed_alerts:][-2:]:
                console.print(_alert_line(alert))
            printed_at, printed_alerts = time.monotonic(), len(outcome.alerts)

    if console.is_terminal:
        with Live(console=console) as live:
            yield draw
    else:
        yield log


class Terminal:
    tell = staticmethod(console.print)
    watch = staticmethod(live_view)
    show_refit = staticmethod(show_refit)


def _alerted(alerts: int, events: int) -> str:
    return f"{alerts:,} of {events:,}  {alerts / events:6.1%}" if events else ""


def show_summary(summary: Summary) -> None:
    table = Table("Truth", "Kind", box=None)
    for title in ("Before the feedback", "After it"):
        table.add_column(title, justify="right")
    for row in summary.kinds:
        shares = _alerted(row.alerts_before, row.events_before), _alerted(row.alerts_after, row.events_after)
        table.add_row(row.truth, row.kind, *shares, style="bold" if row.kind == NEW_KIND else None)
    console.print("\nAlerts against the truth", style="bold")
    console.print(table, soft_wrap=False)
    if summary.new_kind_recall_before is not None:
        console.print(
            f"\nRecall on the new kind went from {summary.new_kind_recall_before:.0%} to "
            f"{summary.new_kind_recall_after:.0%}, and the alert rate from {summary.alert_rate_before:.2%} to "
            f"{summary.alert_rate_after:.2%}.",
            style="bold",
        )
    console.print(f"\n{summary.alerts:,} alerts, on {summary.alert_rate:.2%} of {summary.events_scored:,} events.")
    if summary.precision is not None and summary.recall is not None:
        console.print(f"{summary.precision:.0%} of labelled alerts were fraud; they caught {summary.recall:.0%} of it.")
    if summary.alerts < sum(row.events_before + row.events_after for row in summary.kinds if row.truth == "fraud") / 2:
        console.print("There is far more fraud here than the alert budget allows for; raise CRAD_ALERTS__RATE.")
    for check, passed in summary.checks.items():
        console.print(f"{'ok' if passed else 'FAILED':>6}  {check}", style="green" if passed else "red")
