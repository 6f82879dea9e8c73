"""Whether Redis answers, and will keep what it is given."""

from contextlib import suppress
from typing import Any

from redis import ResponseError

from worker.doctor.findings import Findings
from worker.feedback.store import LabelStore
from worker.ownership import Ownership
from worker.settings import Settings
from worker.storage.connection import Storage

_NEARLY_FULL = 0.9


def check_redis(section: Findings, settings: Settings) -> bool:
    """Says whether crad's keys can be read, and are this deployment's."""
    with section.caught():
        Ownership(settings).check_redis()
        section.ok(f"it answers, and lets crad read the keys under {settings.redis.prefix}:")
        storage = Storage(settings.redis)
        with section.caught():
            LabelStore(storage).check()
        info: dict[str, Any] = {}
        with storage.client() as client, suppress(ResponseError):
            info = client.info()
        _check_role(section, info)
        if "maxmemory_policy" in info:
            _check_memory(section, info)
            _check_persistence(section, info)
        else:
            section.warn(
                "INFO is refused, or does not tell its eviction and persistence; give crad's user +info, "
                "or see for yourself that maxmemory-policy is noeviction"
            )
        return True
    return False


def _check_role(section: Findings, info: dict[str, Any]) -> None:
    if info.get("role") == "slave":
        section.fail("it is a replica, and crad writes; point redis.url at the primary")


def _check_memory(section: Findings, info: dict[str, Any]) -> None:
    policy, limit = info["maxmemory_policy"], info.get("maxmemory", 0)
    mend = "set maxmemory-policy to noeviction"
    if policy == "noeviction":
        section.ok("it evicts no keys")
    elif limit and policy.startswith("allkeys"):
        section.fail(f"when it is full, its policy {policy} drops models and labels; {mend}")
    elif limit:
        section.warn(f"when it is full, its policy {policy} may drop the trainer's leases; {mend}")
    else:
        section.warn(f"its policy {policy} would drop keys if it were given a memory limit; {mend}")
    if limit and info["used_memory"] > _NEARLY_FULL * limit:
        section.warn(f"it uses {info['used_memory'] / limit:.0%} of its memory limit; raise maxmemory")


def _check_persistence(section: Findings, info: dict[str, Any]) -> None:
    if "err" in (info.get("rdb_last_bgsave_status"), info.get("aof_last_write_status")):
        section.fail("its last write to disk failed, after which it refuses writes by default; check its disk and log")
    elif info.get("aof_enabled"):
        section.ok("it keeps an append-only file")
    else:
        section.warn(
            "it keeps no append-only file, so after its restart crad must restore models and labels from Kafka; "
            "set appendonly to yes"
        )
