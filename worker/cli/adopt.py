from pathlib import Path

from worker.cli.output import console
from worker.errors import CradError
from worker.ownership import Ownership
from worker.registry.backup import Backup
from worker.settings import load_settings
from worker.stream.groups import has_members
from worker.stream.topics import prepare_topics


def adopt(config: Path | None) -> None:
    settings = prepare_topics(load_settings(config))
    ownership, topics = Ownership(settings), settings.topics
    of_models = ownership.of_topic(topics.models)
    for owner in (ownership.of_redis(), of_models, ownership.of_topic(topics.labels)):
        if owner and owner != ownership.own and owner.group and has_members(settings.kafka, owner.group):
            raise CradError(
                f"the deployment that {owner} is running, and owns these stores; if this is the same one under a "
                "new name, stop its workers first"
            )
    if of_models and of_models.input != topics.input:
        Backup(settings).move_from(of_models.input)
    ownership.take_over()
    console.print(f"The models, labels and feature log now belong to the deployment that {ownership.own}.")
