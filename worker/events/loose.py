"""Values that came one by one, in the form that the decoder takes."""

from collections.abc import Mapping

import numpy as np

from worker.events.records import COLUMNS, KEY_SIZE, OFFSET, VALUE_SIZE, VALUE_START, Records


def records_of(values: Mapping[int, bytes]) -> Records:
    """Each value's number becomes its offset."""
    sizes = np.array([len(value) for value in values.values()], np.int64)
    table = np.zeros((len(values), COLUMNS), np.int64)
    table[:, OFFSET], table[:, KEY_SIZE] = list(values), -1
    table[:, VALUE_START], table[:, VALUE_SIZE] = sizes.cumsum() - sizes, sizes
    return Records("", np.frombuffer(b"".join(values.values()), np.uint8), table)
