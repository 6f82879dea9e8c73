"""Fills a template, and checks where the page is to go."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from worker import text
from worker.errors import CradError
from worker.files.writer import check_output


def check_report(report: Path, *inputs: Path | None) -> None:
    check_output(report, *filter(None, inputs))
    if report.suffix.lower() not in (".html", ".htm"):
        raise CradError(f"cannot write {text.shown(report)}: the report is a web page, so its name must end in .html")


def render(template: str, file: Path, **values: object) -> str:
    """`file` is what the page is about. Pages get passed around, and its folders are nobody else's business."""
    templates = Environment(
        loader=PackageLoader("worker.offline.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(area=text.area, percent=text.percent, counted=text.counted, commas="{:,.0f}".format)
    return templates.get_template(template).render(file=text.shown(file.name), **values)
