"""The commands and their options. Each imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from worker.errors import CradError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
models = typer.Typer(no_args_is_help=True, help="The models published to Redis.")
app.add_typer(models, name="models")

Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", envvar="CRAD_CONFIG", help="Settings. By default crad.yaml, if there is one."),
]
EventFile = Annotated[Path, typer.Argument(metavar="FILE", help="Events, as .csv, .tsv, .jsonl or .parquet.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `crad fit` wrote.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")]
History = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Earlier events, which only behaviour features look at.")
]


class Role(StrEnum):
    SCORER = "scorer"
    TRAINER = "trainer"


class Source(StrEnum):
    ANALYST = "analyst"
    CHARGEBACK = "chargeback"


class Unlabelled(StrEnum):
    LEGIT = "legit"
    SKIP = "skip"


@app.callback()
def crad(config: Config = None) -> None:
    """Streaming fraud detection on Kafka, for teams with few labels."""
    if config:
        os.environ["CRAD_CONFIG"] = str(config)


@app.command()
def demo(
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="Your labelled events, not simulated ones.")] = None,
    seed: Seed = 0,
    summary: Annotated[Path | None, typer.Option(metavar="FILE.json", help="Also write the summary here.")] = None,
    config: Config = None,
) -> None:
    """Fit, stream, take feedback, refit and check the alerts, on embedded servers."""
    from worker.cli.demo import demo

    demo(config, data, seed, summary)


@app.command()
def init(file: EventFile, config: Config = None) -> None:
    """Write crad.yaml, with the id, time, label, numbers and categories that a sample of your events has."""
    from worker.cli.init import init

    init(config, file)


@app.command()
def fit(
    file: EventFile,
    out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Where to write the model.")] = None,
    seed: Seed = 0,
    publish: Annotated[bool, typer.Option("--publish", help="Make it the serving model.")] = False,
    history: History = None,
    config: Config = None,
) -> None:
    """Train a model. The `label` column holds fraud, legit, low_risk, 1, 0 or nothing."""
    from worker.cli.fit import fit

    fit(config, file, out, seed, publish, history)


@app.command()
def score(
    model: ModelFile,
    file: EventFile,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The scores, as .csv, .tsv, .jsonl or .parquet.")],
    history: History = None,
    config: Config = None,
) -> None:
    """Score a file, with the same results as the stream."""
    from worker.cli.score import score

    score(config, model, file, out, history)


@app.command()
def evaluate(
    model: ModelFile,
    file: EventFile,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")] = None,
    unlabelled: Annotated[
        Unlabelled, typer.Option(help="Count rows with no label as legit, or skip them.")
    ] = Unlabelled.LEGIT,
    history: History = None,
    config: Config = None,
) -> None:
    """Measure how well a model finds the fraud in a labelled file that it was not fitted on."""
    from worker.cli.evaluate import evaluate

    evaluate(config, model, file, report, history, skip_unlabelled=unlabelled is Unlabelled.SKIP)


@app.command()
def seed(
    file: EventFile,
    model: Annotated[Path | None, typer.Option(help="A model to seed for before it serves.", metavar="FILE")] = None,
    config: Config = None,
) -> None:
    """Give the workers' behaviour features the history in a file, which should reach up to what the topic holds."""
    from worker.cli.seed import seed

    seed(config, file, model)


@app.command()
def run(
    role: Annotated[Role | None, typer.Option(help="What this process does. By default both.")] = None,
    config: Config = None,
) -> None:
    """Score the input topic, and learn from feedback, until SIGTERM."""
    from worker.cli.run import run

    run(config, scorer=role is not Role.TRAINER, trainer=role is not Role.SCORER)


@app.command()
def label(
    subject: Annotated[str, typer.Argument(metavar="FILE|EVENT_ID", help="A file of verdicts, or one event's id.")],
    verdict: Annotated[str | None, typer.Argument(metavar="[LABEL]", help="fraud, legit or low_risk.")] = None,
    source: Annotated[
        Source | None, typer.Option(help="Whose word it is. With chargeback, a file needs no label column.")
    ] = None,
    analyst: Annotated[str | None, typer.Option(metavar="NAME", help="Who gave the verdict.")] = None,
    config: Config = None,
) -> None:
    """Send feedback: a verdict on one event, or a file of them."""
    from worker.cli.label import label

    label(config, subject, verdict, source and source.value, analyst)


@app.command()
def labels(
    unmatched: Annotated[bool, typer.Option("--unmatched", help="List the ids that match no scored event.")] = False,
    config: Config = None,
) -> None:
    """Count the labels that feedback has given."""
    from worker.cli.label import labels

    labels(config, unmatched)


@app.command()
def refit(seed: Seed = 0, config: Config = None) -> None:
    """Refit now, on sampled traffic and the labels. The new model serves only if it passes the gate."""
    from worker.cli.refit import refit

    refit(config, seed)


@app.command()
def replay(
    file: EventFile,
    topic: Annotated[str, typer.Option(help="Where to send them. Other systems may read this topic too.")],
    key: Annotated[str | None, typer.Option(metavar="FIELD", help="Their key. By default the entity or id.")] = None,
    rate: Annotated[float | None, typer.Option(min=0.001, metavar="N", help="At most N events a second.")] = None,
    config: Config = None,
) -> None:
    """Send a file's rows to a topic as JSON events, without their labels."""
    from worker.cli.replay import replay

    replay(config, file, topic, key, rate)


@app.command()
def resend(
    again: Annotated[bool, typer.Option("--again", help="Instead, take those that failed after a resend.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them by reason.")] = False,
    config: Config = None,
) -> None:
    """Send dead letters through the workers again, once their cause is mended."""
    from worker.cli.resend import resend

    resend(config, again, dry_run)


@models.command()
def publish(
    model: Annotated[str, typer.Argument(metavar="MODEL|VERSION", help="A model file, or a stored version.")],
    config: Config = None,
) -> None:
    """Make a model the serving one. Running workers take it up within seconds."""
    from worker.cli.models import publish

    publish(config, model)


@models.command()
def show(
    version: Annotated[str | None, typer.Argument(help="By default the serving model.")] = None,
    config: Config = None,
) -> None:
    """Show what a model learned from, and the gate's verdicts with their figures."""
    from worker.cli.models import show

    show(config, version)


@models.command()
def rollback(config: Config = None) -> None:
    """Go back to the model that served before. Refits then wait for you to publish one."""
    from worker.cli.models import rollback

    rollback(config)


@models.command("list")
def list_models(config: Config = None) -> None:
    """List the published models, newest first."""
    from worker.cli.models import list_models

    list_models(config)


def main() -> None:
    # Read when torch is imported. These networks are too small to gain from more threads, which spin while they
    # wait, and results would vary with the number of cores.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    try:
        app(prog_name="crad")
    except CradError as error:
        sys.exit(f"crad: {error}")
    except OSError as error:
        sys.exit(f"crad: {error.filename}: {error.strerror}" if error.filename else f"crad: {error}")
