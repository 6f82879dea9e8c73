"""Settings that are valid, but probably not what was meant."""

import os

from worker.doctor.findings import Findings
from worker.settings import Settings
from worker.stream.exactly_once import FENCING_VERSION


def stray_variables(names: list[str]) -> list[str]:
    """Those that look like settings but name no section. Loading passes over them without a word."""
    known = {f"CRAD_{name.upper()}" for name in (*Settings.model_fields, "config")}
    return sorted(
        each for each in names if each.upper().startswith("CRAD_") and each.upper().split("__")[0] not in known
    )


def check_config(section: Findings, settings: Settings, source: str) -> None:
    kafka = settings.kafka
    section.ok(f"read from {source}; delivery is {settings.delivery}")
    if strays := stray_variables(list(os.environ)):
        section.warn(
            f"no setting is named by {', '.join(strays)}; two underscores follow the section, as in CRAD_REDIS__URL"
        )
    if kafka.protocol == "SASL_PLAINTEXT":
        section.warn("the login to Kafka is sent without TLS; set kafka.security_protocol to SASL_SSL")
    if kafka.protocol.endswith("SSL") and not kafka.ssl_check_hostname:
        section.warn("any host with a trusted certificate can pass for Kafka; turn kafka.ssl_check_hostname on")
    too_old = kafka.api_version and tuple(map(int, kafka.api_version.split("."))) < FENCING_VERSION
    if settings.delivery == "exactly_once" and too_old:
        section.fail(f"exactly_once needs Kafka 2.5, but kafka.api_version is {kafka.api_version}; raise or unset that")
