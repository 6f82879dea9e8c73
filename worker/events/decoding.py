"""Turns a micro-batch of JSON records into events, and says why it refuses the others."""

import secrets
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from crad_models.features import Features, Schema, Texts
from worker.events import packed
from worker.events.records import OFFSET, PARTITION, VALUE_SIZE, VALUE_START, Fault, Records, Refusal
from worker.events.values import (
    BOOLEANS,
    CATEGORY_READ,
    ID_RULE,
    LARGEST_NUMBER,
    LONGEST_ID,
    NO_NUMBER,
    NUMBER_RULE,
    tidy_categories,
)

UNREADABLE_JSON = (msgspec.DecodeError, RecursionError, UnicodeError)

Faults = dict[int, tuple[Fault, str]]


@dataclass(frozen=True)
class Events:
    """Row by row, the records that could be read, their ids and their features."""

    records: Records
    ids: Texts
    features: Features

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Events":
        return Events(self.records[rows], self.ids[rows], self.features[rows])


@dataclass(frozen=True)
class Decoded:
    """Each record is an event, a refusal or a tombstone. `missing` counts the events that lack each field."""

    events: Events
    refusals: list[Refusal]
    tombstones: int
    missing: dict[str, int]


def struct_type(fields: dict[str, Any], default: object) -> type[msgspec.Struct]:
    """A struct with these optional fields, whose names need not be Python's."""
    names = {f"f{index}": name for index, name in enumerate(fields)}
    members = [(member, fields[name], default) for member, name in names.items()]
    return msgspec.defstruct("Event", members, rename=names, gc=False)


class EventDecoder:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        fields: dict[str, Any] = dict.fromkeys(schema.numbers, float | bool | None)
        fields |= dict.fromkeys(schema.categories, str | int | bool | None)
        self._widths = [CATEGORY_READ] * len(schema.categories)
        if schema.id_field:
            fields[schema.id_field] = str | int | None
            self._widths.append(LONGEST_ID + 1)
        self._event = struct_type(fields, None)
        self._decode_one = msgspec.json.Decoder(self._event, strict=False).decode
        loose = struct_type(fields | dict.fromkeys(schema.numbers, float | bool | str | None), None)
        self._decode_loosely = msgspec.json.Decoder(loose, strict=False).decode
        self._decode_all = msgspec.json.Decoder(self._event | int, strict=False).decode_lines

    def decode(self, records: Records) -> Decoded:
        live = records[records.table[:, VALUE_SIZE] >= 0]
        faults: Faults = {}
        try:
            numbers, texts = self._columns(self._together(live))
        except (*UNREADABLE_JSON, OverflowError, packed.NotEventsError):
            numbers, texts = self._one_by_one(live, faults)

        schema = self._schema
        ids = texts.pop() if schema.id_field else np.zeros(len(live), "S1")
        events = Events(live, ids, Features(numbers, tuple(map(tidy_categories, texts))))
        missing = events.features.missing()
        faults = self._check(events, missing) | faults
        refusals = [Refusal(live.source(row), live.key(row), live.value(row), *faults[row]) for row in sorted(faults)]
        if faults:
            kept = np.delete(np.arange(len(live)), list(faults))
            events, missing = events[kept], missing[kept]

        counts = dict(zip(schema.fields, missing.sum(axis=0).tolist(), strict=True)) if missing.any() else {}
        if schema.id_field:
            counts[schema.id_field] = int((events.ids == b"").sum())
        return Decoded(_with_ids(events), refusals, len(records) - len(live), counts)

    def _together(self, records: Records) -> list[object]:
        """One call for the whole micro-batch.

        The parser ignores line ends, so a record with two values, or half of one, would shift rows. An
        unguessable number after each record proves that each gave exactly one value.
        """
        marker = 10**17 + secrets.randbelow(10**17)
        separator = np.frombuffer(b"\n%d\n" % marker, np.uint8)
        values: list[object] = self._decode_all(records.joined(separator).data)
        if len(values) != 2 * len(records) or values[1::2].count(marker) != len(records):
            raise packed.NotEventsError
        return values[::2]

    def _one_by_one(self, records: Records, faults: Faults) -> tuple[NDArray[np.float64], list[Texts]]:
        data, events = records.data.data, []
        for row, (start, size) in enumerate(records.table[:, VALUE_START : VALUE_SIZE + 1].tolist()):
            try:
                events.append(self._one(data[start : start + size]))
            except UNREADABLE_JSON as error:
                faults[row] = _explain(error)
                events.append(self._event())
        try:
            return self._columns(events)
        except OverflowError:
            return self._columns([self._with_integers_as_text(event) for event in events])

    def _one(self, record: memoryview) -> msgspec.Struct:
        """msgspec reads `"12.50"` as a number, but not `"07"` or `""`, which files also hold."""
        try:
            return self._decode_one(record)
        except msgspec.ValidationError as error:
            values = msgspec.structs.astuple(self._decode_loosely(record))
            count = len(self._schema.numbers)
            try:
                return self._event(*map(_as_number, values[:count]), *values[count:])
            except ValueError:
                raise error from None

    def _columns(self, events: list[Any]) -> tuple[NDArray[np.float64], list[Texts]]:
        return packed.columns(events, len(self._schema.numbers), self._widths)

    def _with_integers_as_text(self, event: msgspec.Struct) -> msgspec.Struct:
        return self._event(*(str(value) if type(value) is int else value for value in msgspec.structs.astuple(event)))

    def _check(self, events: Events, missing: NDArray[np.bool_]) -> Faults:
        schema, faults = self._schema, {}
        for row in np.flatnonzero(missing.all(axis=1)).tolist():
            faults[row] = Fault.NO_FEATURES, f"it has none of the model's fields, such as `{schema.fields[0]}`"
        for cell in np.flatnonzero(np.abs(events.features.numbers) > LARGEST_NUMBER).tolist():
            row, field = divmod(cell, len(schema.numbers))
            faults[row] = Fault.INVALID_FIELD, f"`{schema.numbers[field]}` {NUMBER_RULE}"
        if events.ids.itemsize > LONGEST_ID:
            for row in np.flatnonzero(np.strings.str_len(events.ids) > LONGEST_ID).tolist():
                faults[row] = Fault.INVALID_FIELD, f"`{schema.id_field}` {ID_RULE}"
        return faults


def _as_number(value: float | str | None) -> float | None:
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    if word in BOOLEANS:
        return BOOLEANS[word]
    return None if word in NO_NUMBER and word != "nan" else float(word)


def _explain(error: Exception) -> tuple[Fault, str]:
    if isinstance(error, RecursionError):
        return Fault.MALFORMED, "its JSON is nested too deeply"
    problem, at, field = str(error).partition(" - at `$.")
    if at:
        return Fault.INVALID_FIELD, f"`{field.removesuffix('`')}` cannot be read: {problem}"
    return Fault.MALFORMED, f"it is not one JSON object: {problem}"


def _with_ids(events: Events) -> Events:
    """An event with no id is named by its place, as `topic:partition:offset`."""
    nameless = events.ids == b""
    if not nameless.any():
        return events
    table = events.records.table
    partitions, offsets = (table[:, column].astype(np.bytes_) for column in (PARTITION, OFFSET))
    places = np.strings.add(
        np.strings.add(f"{events.records.topic}:".encode(), partitions), np.strings.add(b":", offsets)
    )
    ids = np.where(nameless, places, events.ids)
    return Events(events.records, ids.astype(f"S{np.strings.str_len(ids).max()}"), events.features)
