import sys
from importlib.util import find_spec
from pathlib import Path

from worker.errors import CradError


def demo(config: Path | None, data: Path | None, seed: int, summary_file: Path | None) -> None:
    if not (find_spec("confluent_kafka") and find_spec("fakeredis")):
        raise CradError("the demo needs its embedded servers; install crad with the extra [demo]")

    import signal

    import msgspec

    from crad_models import dump_model, load_model
    from worker.cli.demo_display import live_view, show_summary
    from worker.cli.fit import fit_aloud
    from worker.cli.output import console
    from worker.demo.stream import staged, stream
    from worker.demo.summary import summarise
    from worker.demo.traffic import from_file, simulated
    from worker.files.fitting import TrainingData
    from worker.files.writer import check_output, replacing
    from worker.settings import EventSettings, load_settings

    signal.signal(signal.SIGTERM, lambda *_: sys.exit("crad: the demo was stopped"))  # So that its servers stop too.
    settings = load_settings(config)
    if summary_file:
        check_output(summary_file, *filter(None, [data]))
    if not data:
        settings = settings.model_copy(update={"events": EventSettings()})
    traffic = from_file(data, settings.events, seed) if data else simulated(seed)

    with staged(settings.device) as stage:
        model_file = dump_model(fit_aloud(TrainingData.read(traffic.history, settings), settings, seed))
        model = load_model(model_file, settings.device)
        stage.store.publish(model.version, model_file)
        console.print(f"\nStreaming {len(traffic.live):,} other events through `crad run`, on embedded servers.")
        with live_view(len(traffic.live)) as show:
            outcome = stream(stage, traffic, model.detector.schema, settings.events, show)

    summary = summarise(traffic, model, outcome)
    show_summary(summary)
    if summary_file:
        with replacing(summary_file) as written:
            written.write(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    if not all(summary.checks.values()):
        raise CradError("the stream's results do not match the traffic that was sent")
