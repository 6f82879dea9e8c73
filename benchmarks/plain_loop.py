"""The peer: the consumer that a team would write with kafka-python and pydantic.

    python -m benchmarks.plain_loop SERVERS TOPIC GROUP MODEL

It validates each event, scores each poll as one batch with crad's own detector, sends alerts and commits. It
writes no reasons, feature log or metrics, so it does less than the worker.
"""

import gc
import json
import sys
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from kafka import KafkaConsumer, KafkaProducer
from pydantic import Field, create_model

from crad_models import Features, load_model


def main(servers: str, topic: str, group: str, model_file: str) -> None:
    torch.set_num_threads(1)
    detector = load_model(Path(model_file).read_bytes(), "cpu").detector
    schema = detector.schema
    numbers = [f"number_{index}" for index in range(len(schema.numbers))]
    categories = [f"category_{index}" for index in range(len(schema.categories))]
    fields: dict[str, Any] = {"event_id": (str | int, Field(alias=schema.id_field))}
    for members, names, kind in ((numbers, schema.numbers, float), (categories, schema.categories, str)):
        fields |= {member: (kind | None, Field(None, alias=name)) for member, name in zip(members, names, strict=True)}
    validate, numbers_of = create_model("Event", **fields).model_validate_json, attrgetter(*numbers)

    producer = KafkaProducer(bootstrap_servers=servers, linger_ms=2)
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=servers,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        max_poll_records=2000,
        metrics_enabled=False,
    )
    gc.freeze()
    while True:
        events: list[Any] = [validate(record.value) for records in consumer.poll(1000).values() for record in records]
        if not events:
            continue
        matrix = np.array([numbers_of(event) for event in events], np.float32).reshape(len(events), -1)
        texts = tuple(np.array([(getattr(event, name) or "").encode() for event in events]) for name in categories)
        scores = detector.score(Features(matrix, texts))
        for row in np.flatnonzero(scores.alert):
            alert = {"event_id": str(events[row].event_id), "score": float(scores.score[row])}
            producer.send(f"{group}.alerts", json.dumps(alert).encode())
        producer.flush()
        consumer.commit()


if __name__ == "__main__":
    main(*sys.argv[1:])
