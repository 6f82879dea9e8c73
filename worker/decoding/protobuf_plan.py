"""Lays the wanted fields of a Protobuf message out as the steps that `scan_protobuf` follows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field

from worker.decoding import plan
from worker.decoding.scanning import DELIMITED, EIGHT_BYTES, END, FIRST, FOUR_BYTES, VARINT, scan_protobuf, steps_of
from worker.events.paths import Tree

DECIMAL, TIMESTAMP = "confluent.type.Decimal", "google.protobuf.Timestamp"
WRAPPERS = "google/protobuf/wrappers.proto"
AS_IN_JSON = {TIMESTAMP, *(f"google.protobuf.{name}" for name in ("Duration", "Struct", "Value", "ListValue"))}

_FORMS = {
    **dict.fromkeys((Field.TYPE_DOUBLE, Field.TYPE_FIXED64, Field.TYPE_SFIXED64), EIGHT_BYTES),
    **dict.fromkeys((Field.TYPE_FLOAT, Field.TYPE_FIXED32, Field.TYPE_SFIXED32), FOUR_BYTES),
    **dict.fromkeys((Field.TYPE_STRING, Field.TYPE_BYTES, Field.TYPE_MESSAGE), DELIMITED),
}
_INTEGERS: dict[int, type[np.integer[Any]]] = {
    Field.CPPTYPE_INT32: np.int32,
    Field.CPPTYPE_INT64: np.int64,
    Field.CPPTYPE_UINT32: np.uint32,
    Field.CPPTYPE_UINT64: np.uint64,
}
_ZIGZAG_BITS = {Field.TYPE_SINT32: 2**32 - 1, Field.TYPE_SINT64: -1}


def protobuf_plan(message: Any, wanted: Tree) -> plan.Plan:
    planner = _Planner()
    planner.add_object(message, wanted, 0)
    return plan.Plan(scan_protobuf, steps_of(planner.steps), len(planner.steps), planner.leaves)


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _has_text_keys(field: Any) -> bool:
    return is_map(field) and field.message_type.fields_by_name["key"].type == Field.TYPE_STRING


class _Planner:
    def __init__(self) -> None:
        self.steps: list[list[int]] = [[0] * (END + 1)]
        self.leaves: list[plan.Leaf] = []

    def add_object(self, message: Any, wanted: Tree, slot: int) -> None:
        if message.full_name in (DECIMAL, *AS_IN_JSON) or message.file.name == WRAPPERS:
            self.leaves.append(plan.unreadable("", slot))
            return
        fields = [field for field in message.fields if field.name in wanted]
        named = (field.name for field in fields if _has_text_keys(field))
        maps = {name: held for name in named if isinstance(held := wanted[name], dict)}
        slots = self._open(slot, fields, maps)
        for field in fields:
            held, own = wanted[field.name], slots[field.name]
            fits = field.type != Field.TYPE_GROUP and (isinstance(held, str) or field.message_type)
            if field.name in maps:
                for entry, value in enumerate(maps[field.name].values(), start=own):
                    self.add_object(field.message_type, {"value": value}, entry)
            elif field.is_repeated or not fits:
                self.leaves.append(plan.unreadable("", slot))
            elif isinstance(held, dict):
                self.add_object(field.message_type, held, own)
            else:
                self.leaves.append(self._leaf(field, held, own if field.has_presence else slot, own))

    def _open(self, slot: int, fields: Iterable[Any], maps: Mapping[str, Tree]) -> dict[str, int]:
        """Gives slots to these fields of the message in `slot`, and to those that could displace them."""
        rivals = {one for each in fields for one in (each.containing_oneof.fields if each.containing_oneof else [each])}
        first, slots = len(self.steps), {}
        groups: dict[object, int] = {}
        for field in sorted(rivals, key=lambda field: field.number):
            slots[field.name], tag = len(self.steps), field.number << 3 | _FORMS.get(field.type, VARINT)
            for key in maps.get(field.name, [""]):
                group = groups.setdefault(field.containing_oneof or (field, key), len(self.steps))
                is_text = field.type == Field.TYPE_STRING
                self.steps.append([tag, _ZIGZAG_BITS.get(field.type, 0), is_text, group, 0, 0, *key.encode()])
        self.steps[slot][FIRST], self.steps[slot][END] = first, len(self.steps)
        return slots

    def _leaf(self, field: Any, name: str, present: int, slot: int) -> plan.Leaf:
        match field.type:
            case Field.TYPE_BOOL:
                return plan.booleans(name, present, slot)
            case Field.TYPE_FLOAT | Field.TYPE_DOUBLE:
                return plan.floats(name, present, slot, 4 if field.type == Field.TYPE_FLOAT else 8)
            case Field.TYPE_STRING:
                return plan.texts(name, present, slot)
            case Field.TYPE_ENUM:
                spellings = {number: each.name for number, each in field.enum_type.values_by_number.items()}
                return plan.symbols(name, present, slot, spellings)
            case Field.TYPE_MESSAGE:
                return self._well_known(field.message_type, name, slot)
            case Field.TYPE_BYTES:
                return plan.unreadable(name, present)
        return plan.integers(name, present, slot, _INTEGERS[field.cpp_type])

    def _well_known(self, message: Any, name: str, slot: int) -> plan.Leaf:
        parts = self._open(slot, message.fields, {})
        if message.file.name == WRAPPERS:
            return self._leaf(message.fields_by_name["value"], name, slot, parts["value"])
        if message.full_name == DECIMAL:
            return plan.decimals(name, slot, parts["value"], lambda found: found.words[parts["scale"]])
        if message.full_name != TIMESTAMP:
            return plan.unreadable(name, slot)

        def milliseconds(found: plan.Found) -> Any:
            seconds, nanos = found.words[parts["seconds"]], found.words[parts["nanos"]]
            return np.where((nanos >= 0) & (nanos < 10**9), seconds * 1000.0 + nanos // 10**6, np.nan)

        return plan.times(name, slot, milliseconds)
