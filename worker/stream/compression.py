"""Decompresses record batches, within a limit that no Kafka client sets."""

from collections.abc import Callable

import cramjam
import numpy as np

LARGEST_BATCH = 64 * 2**20

_XERIAL_MAGIC, _XERIAL_HEADER_SIZE = b"\x82SNAPPY\x00", 16


def _snappy_into(data: memoryview, output: memoryview) -> int:
    """Java's clients wrap snappy blocks in xerial's framing; librdkafka sends one bare block."""
    if data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return int(cramjam.snappy.decompress_raw_into(data, output))
    at, written = _XERIAL_HEADER_SIZE, 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4])
        written += cramjam.snappy.decompress_raw_into(data[at + 4 : end], output[written:])
        at = end
    return written


_CODECS: dict[int, Callable[[memoryview, memoryview], int]] = {
    1: cramjam.gzip.decompress_into,
    2: _snappy_into,
    3: cramjam.lz4.decompress_into,
    4: cramjam.zstd.decompress_into,
}


class Decompressor:
    def __init__(self) -> None:
        self._space = np.empty(LARGEST_BATCH, np.uint8).data  # Only the pages that get written take memory.

    def __call__(self, codec: int, data: memoryview) -> bytes | memoryview:
        """Raises ValueError if the data is damaged or too large."""
        if not codec:
            return data
        try:
            return self._space[: _CODECS[codec](data, self._space)].tobytes()
        except (cramjam.DecompressionError, KeyError, OSError) as error:
            raise ValueError(f"it is damaged, or over {LARGEST_BATCH >> 20} MiB when decompressed") from error
