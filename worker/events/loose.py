"""Values that came one by one, in the form that the decoder takes."""

from collections.abc import Mapping

import numpy as np

from worker.events.records import Records


def records_of(values: Mapping[int, bytes], topic: str = "") -> Records:
    """Each value's number becomes its offset."""
    places = np.array([(0, number, 0) for number in values], np.int64)
    return Records.of(topic, places, [(None, value) for value in values.values()])
