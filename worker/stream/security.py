"""kafka-python's options for TLS and SASL."""

import ssl
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from kafka.net.sasl.oauth import AbstractTokenProvider

from worker.errors import CradError
from worker.settings import KafkaSettings


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, fetch: Callable[[], str], extensions: dict[str, str]) -> None:
        self._fetch = fetch
        self._extensions = extensions

    def token(self) -> str:
        return self._fetch()

    def extensions(self) -> dict[str, str]:
        return self._extensions


def security_options(settings: KafkaSettings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": settings.protocol}
    if settings.protocol.endswith("SSL"):
        options["ssl_context"] = _context(settings)
    if settings.sasl_mechanism:
        options |= {
            "sasl_mechanism": settings.sasl_mechanism,
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": settings.sasl_password and settings.sasl_password.get_secret_value(),
        }
    if settings.sasl_token_hook:
        options["sasl_oauth_token_provider"] = _Tokens(_hook(settings.sasl_token_hook), settings.extensions)
    return options


def _context(settings: KafkaSettings) -> ssl.SSLContext:
    """Our own, because the library's fails on a revocation list. Files are read afresh for each client."""
    reading = "kafka.ssl_cafile"
    try:
        context = ssl.create_default_context(cafile=settings.ssl_cafile)
        context.check_hostname = settings.ssl_check_hostname
        if settings.ssl_crlfile:
            reading = "kafka.ssl_crlfile"
            context.load_verify_locations(settings.ssl_crlfile)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if settings.ssl_certfile:
            reading = "kafka.ssl_certfile, with kafka.ssl_keyfile and kafka.ssl_password"
            password = settings.ssl_password.get_secret_value() if settings.ssl_password else ""  # None would prompt.
            context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, password)
    except OSError as error:
        raise CradError(f"cannot load {reading} ({error.strerror}); crad reads PEM files") from None
    return context


def _hook(name: str) -> Callable[[], str]:
    try:
        hook: Callable[[], str] = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise CradError(f"cannot load kafka.sasl_token_hook ({error}); it must be importable by crad") from None
    return hook
