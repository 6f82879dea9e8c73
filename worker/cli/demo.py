import sys
from importlib.util import find_spec
from pathlib import Path

from worker.errors import CradError


def demo(config: Path | None, data: Path | None, seed: int, summary_file: Path | None) -> None:
    if not (find_spec("confluent_kafka") and find_spec("fakeredis")):
        raise CradError("the demo needs its embedded servers; install crad with the extra [demo]")

    import signal

    import msgspec

    from crad_models import dump_model
    from crad_models.archive import unpack
    from worker.behaviour.seeding import store_seed
    from worker.cli.demo_display import Terminal, show_summary
    from worker.cli.fit import fit_aloud
    from worker.cli.output import console
    from worker.demo.cards import Cards, with_behaviour
    from worker.demo.stage import staged
    from worker.demo.story import play
    from worker.demo.traffic import from_file, simulated
    from worker.files.fitting import TrainingData
    from worker.files.writer import check_output, replacing
    from worker.settings import BehaviourSettings, load_settings

    signal.signal(signal.SIGTERM, lambda *_: sys.exit("crad: the demo was stopped"))  # So that its servers stop too.
    settings = load_settings(config)
    if summary_file:
        check_output(summary_file, *filter(None, [data]))
    # A user's file is split at random, which leaves no entity its history.
    settings = settings.model_copy(update={"behaviour": BehaviourSettings()}) if data else with_behaviour(settings)
    traffic = from_file(data, settings.events, seed) if data else simulated(seed, Cards(seed))

    with staged(settings) as stage:
        detector = fit_aloud(TrainingData.read(traffic.history, settings), settings, seed)
        if detector.schema.behaviour:
            cards = store_seed(stage.settings, detector.schema, traffic.history).activity.size
            console.print(f"  The same events seed what the worker knows of {cards:,} cards.")
        model_file = dump_model(detector)
        stage.store.publish(unpack(model_file).version, model_file)
        summary = play(stage, traffic, settings, seed, Terminal())

    show_summary(summary)
    if summary_file:
        with replacing(summary_file) as written:
            written.write(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    if not all(summary.checks.values()):
        raise CradError("the stream's results do not match the traffic that was sent")
