"""Lays an Avro schema out as the steps that `scan_avro` follows."""

from typing import Any

from fastavro.read import LOGICAL_READERS

from worker.decoding import plan, scanning
from worker.decoding.scanning import BLOCK, ENUM, FIXED, GIVE_UP, IF_KEY, JUMP, LONG, SIZED, SPAN, TEXT, UNION
from worker.events.paths import Tree
from worker.events.times import DAY_MS

type _Wanted = str | Tree | None

_MOST_STEPS = 20_000  # Types that name each other can unfold into far more.
_PRIMITIVES = {
    "int": (LONG, 0),
    "long": (LONG, 0),
    "bytes": (SIZED, 0),
    "string": (TEXT, 0),
    "boolean": (FIXED, 1),
    "float": (FIXED, 4),
    "double": (FIXED, 8),
}


def avro_plan(schema: Any, named: dict[str, Any], wanted: Tree) -> plan.Plan:
    planner = _Planner(named)
    planner.add(schema, wanted, ())
    return plan.Plan(scanning.scan_avro, scanning.steps_of(planner.steps), len(planner.leaves) + 1, planner.leaves)


class _Planner:
    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self.steps: list[list[int]] = []
        self.leaves: list[plan.Leaf] = []

    def add(self, schema: Any, wanted: _Wanted, within: tuple[str, ...]) -> None:
        """`wanted` is the field that this value is, or those in it. `within` names the records round it."""
        if isinstance(schema, list):
            return self._union(schema, wanted, within)
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind = schema["type"]
        if kind == "null":
            return None
        is_record = kind in ("record", "error")
        fits = wanted is None or (kind != "array" and isinstance(wanted, dict) == (is_record or kind == "map"))
        if not fits or len(self.steps) > _MOST_STEPS or schema.get("name") in within:
            self._step(GIVE_UP)
        elif is_record:
            for field in schema["fields"]:
                held = wanted.get(field["name"]) if isinstance(wanted, dict) else None
                self.add(field["type"], held, (*within, schema["name"]))
        elif kind in ("array", "map"):
            self._blocks(schema, wanted if isinstance(wanted, dict) else {}, within)
        elif schema.get("size") != 0 or wanted:
            if isinstance(wanted, str):
                self.leaves.append(_leaf(schema, wanted, len(self.leaves) + 1))
            self._step(*_action(schema), len(self.leaves) if wanted else 0)
        return None

    def _step(self, action: int, argument: int = 0, slot: int = 0) -> list[int]:
        self.steps.append([action, argument, slot])
        return self.steps[-1]

    def _union(self, branches: list[Any], wanted: _Wanted, within: tuple[str, ...]) -> None:
        self._step(UNION, len(branches))
        entries, exits = [self._step(JUMP) for _ in branches], []
        for entry, branch in zip(entries, branches, strict=True):
            entry[1] = len(self.steps)
            self.add(branch, wanted, within)
            exits.append(self._step(JUMP))
        for each in exits:
            each[1] = len(self.steps)

    def _blocks(self, schema: dict[str, Any], wanted: Tree, within: tuple[str, ...]) -> None:
        start, block = len(self.steps), self._step(BLOCK)
        item = schema["items" if schema["type"] == "array" else "values"]
        if schema["type"] == "map":
            self._step(TEXT)
        for key, held in wanted.items():
            test = self._step(IF_KEY)
            self.add(item, held, within)
            self._step(JUMP, start)
            test[1:] = len(self.steps), 0, *key.encode()
        self.add(item, None, within)
        if len(self.steps) == start + 1:
            raise ValueError("an array's items take no bytes, so a few bytes could stand for billions")
        self._step(JUMP, start)
        block[1] = len(self.steps)


def _action(schema: dict[str, Any]) -> tuple[int, int]:
    if schema["type"] == "enum":
        return ENUM, len(schema["symbols"])
    return _PRIMITIVES.get(schema["type"]) or (SPAN, schema["size"])


def _leaf(schema: dict[str, Any], name: str, slot: int) -> plan.Leaf:
    kind, logical = schema["type"], schema.get("logicalType", "")
    match logical if f"{kind}-{logical}" in LOGICAL_READERS else kind:
        case "boolean":
            return plan.booleans(name, slot, slot)
        case "int" | "long":
            return plan.integers(name, slot, slot)
        case "float" | "double":
            return plan.floats(name, slot, slot, _PRIMITIVES[kind][1])
        case "string":
            return plan.texts(name, slot, slot)
        case "enum":
            return plan.symbols(name, slot, slot, dict(enumerate(schema["symbols"])))
        case "decimal":
            return plan.decimals(name, slot, slot, lambda _: schema.get("scale", 0), schema.get("precision", 0))
        case "timestamp-millis" | "timestamp-micros" | "local-timestamp-millis" | "local-timestamp-micros":
            unit = 1000 if logical.endswith("micros") else 1
            return plan.times(name, slot, lambda found: found.words[slot] // unit, logical.startswith("local"))
        case "date":
            return plan.times(name, slot, lambda found: found.words[slot] * float(DAY_MS), local=True)
    return plan.unreadable(name, slot)
