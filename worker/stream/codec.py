"""Chooses how producers compress. No broker says which codecs it takes, except by refusing a batch."""

import logging

from kafka.errors import UnsupportedCompressionTypeError, UnsupportedForMessageFormatError

from worker.settings import KafkaSettings

log = logging.getLogger(__name__)

_REFUSALS = UnsupportedCompressionTypeError, UnsupportedForMessageFormatError  # Azure Event Hubs gives the second.

_refusing: set[str] = set()


def codec(settings: KafkaSettings) -> str | None:
    if settings.compression == "auto":
        return None if settings.bootstrap_servers in _refusing else "lz4"
    return None if settings.compression == "none" else settings.compression


def fall_back(settings: KafkaSettings, error: Exception) -> bool:
    """Says whether the error refuses a codec that crad chose. If so, this process's later producers use none."""
    refused = settings.compression == "auto" and _is_refusal(error)
    if refused and settings.bootstrap_servers not in _refusing:
        _refusing.add(settings.bootstrap_servers)
        log.info("Kafka refuses lz4, so crad writes uncompressed; kafka.compression can name another codec")
    return refused


def codec_hint(error: Exception) -> str:
    return "; if Kafka refuses the codec, set kafka.compression to gzip or none" if _is_refusal(error) else ""


def _is_refusal(error: Exception) -> bool:
    """A transactional producer wraps the broker's error in one of its own."""
    return any(isinstance(each, _REFUSALS) for each in (error, *error.args))
