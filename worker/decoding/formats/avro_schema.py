"""Parses a writer's Avro schema, and says how its logical types are read."""

import json
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

SCALED = "scaled"  # A decimal, under a name for which fastavro has no rules.
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")


def parse(text: str, references: Iterable[str]) -> tuple[Any, dict[str, Any]]:
    """A record whose one field, `event`, has this schema; and the named types. Only a record takes those along."""
    named: dict[str, Any] = {}
    empty = {"null"}
    for each in (*references, text):
        fields = [{"name": "event", "type": _stripped(json.loads(each))}]
        parsed = fastavro.parse_schema({"type": "record", "name": "CradEnvelope", "fields": fields}, named)
        _finish(parsed, empty)
    return parsed, named


def _stripped(schema: Any) -> Any:
    """fastavro refuses a whole schema over a default, a precision or a symbol, though none changes the encoding."""
    if not isinstance(schema, dict):
        return list(map(_stripped, schema)) if isinstance(schema, list) else schema
    kept = {key: schema[key] for key in ("type", "name", "namespace", "size", "logicalType") if key in schema}
    match schema["type"]:
        case "record" | "error":
            fields = schema.get("fields", ())
            return kept | {"fields": [{"name": field["name"], "type": _stripped(field["type"])} for field in fields]}
        case "array":
            return kept | {"items": _stripped(schema["items"])}
        case "map":
            return kept | {"values": _stripped(schema["values"])}
        case "enum":
            return kept | {"symbols": ["unchecked"], "spellings": schema["symbols"]}
        case kind if kind != "fixed" and kind not in _PRIMITIVES:
            return _stripped(kind)
    if schema.get("logicalType") == "decimal":
        return kept | {"logicalType": SCALED, "scale": schema.get("scale", 0), "precision": schema.get("precision")}
    return kept


def _finish(schema: Any, empty: set[str]) -> bool:
    """Gives enums their symbols back, and says whether the type takes no bytes. `empty` names the types that do not."""
    match schema:
        case str():
            return schema in empty
        case list():
            for branch in schema:
                _finish(branch, empty)
        case {"type": "record" | "error"}:
            if {_finish(field["type"], empty) for field in schema["fields"]} <= {True}:
                empty.add(schema["name"])
                return True
        case {"type": "array"}:
            if _finish(schema["items"], empty):  # A few bytes could stand for billions of them, so no item may fit.
                schema["items"] = {"type": "enum", "name": "Nothing", "symbols": []}
        case {"type": "map"}:
            _finish(schema["values"], empty)
        case {"type": "enum"}:
            schema["symbols"] = schema.pop("spellings")
        case _:
            return schema["type"] in empty
    return False


def _decimal(sent: bytes, schema: Any, _: object) -> Decimal:
    """A scale above the precision stands for a column with no fixed scale, so its trailing zeros are padding."""
    scale = int(schema["scale"])
    number = Decimal(f"{int.from_bytes(sent, signed=True)}e{-scale}")
    if scale > abs(int(schema["precision"] or scale)):
        return Decimal(int(number)) if number == int(number) else number.normalize()
    return number


def _local_nanoseconds(sent: int, *_: object) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=sent // 1000)


def _or_as_sent(convert: Callable[..., object], value: object, *schemas: object) -> object:
    """The largest long for "never" is no time that Python can hold, but must not spoil the other fields."""
    try:
        return convert(value, *schemas)
    except Exception:  # noqa: BLE001 - a logical type that does not suit its bytes fails in many ways
        return value


del LOGICAL_READERS["string-uuid"]  # An id must keep its spelling.
LOGICAL_READERS[f"bytes-{SCALED}"] = LOGICAL_READERS[f"fixed-{SCALED}"] = _decimal
LOGICAL_READERS["long-local-timestamp-nanos"] = _local_nanoseconds
LOGICAL_READERS.update({kind: partial(_or_as_sent, convert) for kind, convert in LOGICAL_READERS.items()})
