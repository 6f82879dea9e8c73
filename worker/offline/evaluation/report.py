"""The evaluation as one HTML page, which needs no network and runs no script."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from crad_models import Label, Model
from worker import text
from worker.offline.evaluation.charts import catch_chart, precision_recall_chart, score_histograms
from worker.offline.evaluation.figures import Figures
from worker.offline.evaluation.reasons import leading_reasons
from worker.offline.evaluation.scored import ScoredFile
from worker.text import counted


def render_report(model: Model, file: Path, scored: ScoredFile, figures: Figures, notes: list[str]) -> str:
    templates = Environment(
        loader=PackageLoader("worker.offline.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(area=text.area, percent=text.percent, counted=counted, commas="{:,}".format)
    return templates.get_template("report.html.jinja").render(
        file=text.shown(file.name),  # The page gets passed around, and the folders are nobody else's business.
        version=model.version,
        Label=Label,
        figures=figures,
        notes=notes,
        all_counted=scored.counted.all(),
        precision_recall=precision_recall_chart(figures),
        catch=catch_chart(figures),
        histograms=score_histograms(scored),
        reasons=leading_reasons(model.detector, scored),
    )
