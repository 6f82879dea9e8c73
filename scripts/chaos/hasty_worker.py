"""`crad` with a planted fault, to show that the checker finds it: offsets are committed as soon as they are fetched."""

import time

from worker.cli.app import main
from worker.stream.consumer import Fetched, InputConsumer

_fetch = InputConsumer.fetch


def _fetch_and_commit(consumer: InputConsumer) -> Fetched:
    fetched = _fetch(consumer)
    if fetched.runs:
        consumer.commit(fetched.positions)
        time.sleep(1)  # Widens the gap, so that a short run's few kills fall into it.
    return fetched


if __name__ == "__main__":
    InputConsumer.fetch = _fetch_and_commit  # type: ignore[assignment,method-assign]
    main()
