from collections import Counter
from pathlib import Path

from worker.cli.output import console
from worker.outputs import resend as letters
from worker.settings import load_settings
from worker.text import counted

_REASONS_SHOWN = 10


def resend(config: Path | None, again: bool, dry_run: bool) -> None:
    settings = load_settings(config)
    tally = letters.resend(settings, again, dry_run)
    _show(f"{'Would resend' if dry_run else 'Resent'} {{}} through {settings.topics.resent}", tally.sent)
    if tally.skipped.total():
        _show("Skipped {}", +tally.skipped)
    if tally.failed_again:
        console.print(f"Left {_letters(tally.failed_again)} that failed again after a resend; --again sends such ones.")


def _letters(count: int) -> str:
    return counted(count, "dead letter")


def _show(title: str, reasons: Counter[str]) -> None:
    console.print(title.format(_letters(reasons.total())) + (":" if reasons else "."))
    for reason, count in reasons.most_common(_REASONS_SHOWN):
        console.print(f"  {count:>7,}  {reason}")
