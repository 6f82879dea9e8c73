from collections import Counter
from pathlib import Path

from rich.text import Text

from worker.cli.output import console
from worker.doctor.checks import run_checks
from worker.doctor.findings import Level
from worker.errors import CradError
from worker.settings import DEFAULT_FILE, load_settings
from worker.text import counted

_STYLES = {Level.OK: "green", Level.SKIPPED: "dim", Level.WARNING: "yellow", Level.FAILURE: "bold red"}
_INDENT = 11


def doctor(config: Path | None, events_per_day: int | None) -> None:
    settings = load_settings(config)
    file = config or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    sections = run_checks(settings, f"{file} and variables" if file else "variables, with no file", events_per_day)
    for section in sections:
        console.print(section.title, style="bold")
        for level, text in section.findings:
            lines = text.replace("\n", "\n" + " " * (_INDENT + 2))
            console.print(Text.assemble((f"  {level}".ljust(_INDENT), _STYLES[level]), lines))
    levels = Counter(finding.level for section in sections for finding in section.findings)
    outcome = f"{counted(levels[Level.FAILURE], 'failure')} and {counted(levels[Level.WARNING], 'warning')}"
    if levels[Level.FAILURE]:
        raise CradError(f"found {outcome}")
    console.print(f"\nFound {outcome}.")
