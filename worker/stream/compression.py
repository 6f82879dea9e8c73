"""Decompresses record batches, within a limit that no Kafka client sets."""

from collections.abc import Callable

import cramjam
import lz4.frame
import numpy as np
import zstandard

LARGEST_BATCH = 64 * 2**20

_USUAL_EXPANSION = 24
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


def _lz4(data: memoryview) -> bytes:
    for room in (min(_USUAL_EXPANSION * len(data), LARGEST_BATCH), LARGEST_BATCH):  # It allocates all of that.
        payload, _, ended = lz4.frame.decompress_chunk(lz4.frame.create_decompression_context(), data, room)
        if ended:
            return bytes(payload)
    raise ValueError


class Decompressor:
    """For lz4 and zstd, cramjam takes longer to start than a batch of one record takes to score."""

    def __init__(self) -> None:
        space = np.empty(LARGEST_BATCH + 1, np.uint8).data  # Only the pages that get written take memory.
        zstd = zstandard.ZstdDecompressor()
        self._codecs: dict[int, Callable[[memoryview], bytes]] = {
            1: lambda data: space[: cramjam.gzip.decompress_into(data, space)].tobytes(),
            2: lambda data: space[: _snappy_into(data, space)].tobytes(),
            3: _lz4,
            4: lambda data: space[: zstd.stream_reader(data, read_across_frames=True).readinto(space)].tobytes(),
        }

    def __call__(self, codec: int, data: memoryview) -> bytes:
        """Raises ValueError if the data is damaged or too large."""
        try:
            if len(payload := self._codecs[codec](data)) <= LARGEST_BATCH:
                return payload
        except cramjam.DecompressionError, zstandard.ZstdError, KeyError, OSError, RuntimeError, ValueError:
            pass
        raise ValueError(f"it is damaged, or over {LARGEST_BATCH >> 20} MiB when decompressed")
