"""Decodes a micro-batch whose records may be in any format."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from types import NoneType
from typing import get_args

import numpy as np

from crad_models import Schema
from worker.compiled import Integers
from worker.decoding import scanning
from worker.decoding.column_builder import ColumnBuilder
from worker.decoding.decoder import EventDecoder, Faults
from worker.decoding.json_columns import Columns
from worker.decoding.plan import Format, Plan
from worker.decoding.transcoder import HEAD, Transcoder, Unreadable
from worker.events.batch import Decoded
from worker.events.limits import over_limits
from worker.events.records import VALUE_SIZE, VALUE_START, WIRE_MAGIC, Fault, Records, records_of


def any_decoder(schema: Schema, transcoder: Transcoder) -> EventDecoder:
    return WireDecoder(schema, transcoder) if transcoder.has_registry else EventDecoder(schema)


class WireDecoder(EventDecoder):
    """Records are read by their schema's plan. Those that it leaves are rewritten as JSON, one by one."""

    def __init__(self, schema: Schema, transcoder: Transcoder) -> None:
        super().__init__(schema)
        self._transcoder = transcoder
        # What JSON may hold in each field. Anything else gets its reason for a dead letter from the JSON decoder.
        types = self._types(float | int | bool | str, int)
        self._kinds: dict[str, set[type]] = {name: set(get_args(each)) - {NoneType} for name, each in types.items()}
        if schema.time_field:
            self._kinds[schema.time_field] |= {int, datetime}  # JSON has these as a number and as text.
        self._plan = lru_cache(maxsize=256)(lambda reader, head: reader.plan(head, self._tree))
        scanning.warm_up()

    def decode(self, records: Records) -> Decoded:
        decoded = super().decode(records)
        return replace(decoded, events=replace(decoded.events, as_json=self._as_json))

    def _as_json(self, value: bytes) -> bytes:
        """Empty if it is nested too deeply for Python, in a field that the plan skipped."""
        rewritten = self._transcoder.as_json(value)
        return b"" if isinstance(rewritten, Unreadable) else rewritten

    def _columns(self, records: Records, faults: Faults) -> Columns:
        filled = np.flatnonzero(records.table[:, VALUE_SIZE])
        framed = filled[records.data[records.table[filled, VALUE_START]] == WIRE_MAGIC[0]]
        if not len(framed):
            return super()._columns(records, faults)
        data = np.frombuffer(records.data.data.toreadonly(), np.uint8)  # The loops are compiled for this type.
        records, builder = replace(records, data=data), ColumnBuilder(len(records), self._numbers, self._widths)
        left, is_json = np.zeros(len(records), np.bool_), np.ones(len(records), np.bool_)
        left[framed], is_json[framed] = True, False
        for rows, reader, head in self._by_head(records, framed):
            payloads = _without(records[rows], HEAD + len(head))
            if reader is None:
                self._read_json(payloads, rows, builder, faults)
                left[rows] = False
            else:
                left[self._read_planned(self._plan(reader, head), payloads, rows, builder)] = False
        self._read_json(records[is_json], np.flatnonzero(is_json), builder, faults)
        self._read_one_by_one(records, np.flatnonzero(left), builder, faults)
        return builder.columns()

    def _by_head(self, records: Records, rows: Integers) -> Iterator[tuple[Integers, Format | None, bytes]]:
        """The rows that share a schema and a message type; JSON has no reader. Unreadable rows are passed over."""
        while len(rows):
            value = records.value(rows[0])
            reader = self._transcoder.reader(value)
            if isinstance(reader, Unreadable) or (head := reader.head(value[HEAD:]) if reader else b"") is None:
                rows = rows[1:]
                continue
            start = value[: HEAD + len(head)]
            alike = scanning.start_with(records.data, scanning.spans_of(records[rows]), np.frombuffer(start, np.uint8))
            yield rows[alike], reader, head
            rows = rows[~alike]

    def _read_planned(self, plan: Plan, payloads: Records, rows: Integers, builder: ColumnBuilder) -> Integers:
        done, cells = plan.read(payloads, self._kinds)
        for name, present, values in cells:
            kept = present & done
            builder.put(name, *((rows, values) if kept.all() else (rows[kept], values[kept])))
        return rows[done]

    def _read_one_by_one(self, records: Records, rows: Integers, builder: ColumnBuilder, faults: Faults) -> None:
        rewritten = {}
        for row in rows.tolist():
            if isinstance(value := self._transcoder.as_json(records.value(row)), Unreadable):
                faults[row] = value
            else:
                rewritten[row] = value
        if rewritten:
            self._read_json(records_of(rewritten), np.array(list(rewritten)), builder, faults)

    def _read_json(self, values: Records, rows: Integers, builder: ColumnBuilder, faults: Faults) -> None:
        if not len(rows):
            return
        outsize = over_limits(values)
        faults |= {int(rows[row]): (Fault.TOO_LARGE, reason) for row, reason in outsize.items()}
        kept, own = np.delete(np.arange(len(rows)), list(outsize)), Faults()
        builder.put_all(rows[kept], super()._columns(values[kept], own))
        faults |= {int(rows[kept[row]]): fault for row, fault in own.items()}


def _without(records: Records, head: int) -> Records:
    table = records.table.copy()
    table[:, VALUE_START] += head
    table[:, VALUE_SIZE] -= head
    return replace(records, table=table)
