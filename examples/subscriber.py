"""Prints each alert once. Run it as: python examples/subscriber.py [SERVERS] [TOPIC]"""

import json
import sys
from collections import OrderedDict
from contextlib import closing, suppress

from kafka import KafkaConsumer

REMEMBERED = 100_000


def main(servers: str = "localhost:9092", topic: str = "crad.alerts") -> None:
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=servers.split(","),
        group_id=f"{topic}.example",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    )
    # An alert can arrive twice. A real subscriber would make alert_id a unique key in its database.
    seen: OrderedDict[str, None] = OrderedDict()
    with closing(consumer), suppress(KeyboardInterrupt):
        while True:
            polled = consumer.poll(timeout_ms=5000)
            for alert in (json.loads(record.value) for records in polled.values() for record in records):
                if alert["alert_id"] not in seen:
                    reasons = " | ".join(reason["text"] for reason in alert["reasons"])
                    print(f"{alert['kind']} {alert['event_id']}  risk {alert['risk']:.4f}  {reasons}", flush=True)
                    seen[alert["alert_id"]] = None
                    if len(seen) > REMEMBERED:
                        seen.popitem(last=False)
            if polled:
                consumer.commit()  # Only once they are handled, so that a crash loses none.


if __name__ == "__main__":
    main(*sys.argv[1:])
