"""Rewrites an Avro schema as one with the same encoding, in only the types that pyruhvro reads."""

from collections.abc import Mapping
from itertools import count
from typing import Any

_MOST_COLUMNS = 20_000  # Types that name each other can unfold into far more.
_MOST_BRANCHES = 127  # Of an Arrow union.


class SimplifiedSchema:
    """pyruhvro panics on bytes, fixed and most logical types, cuts an int to 32 bits, and refuses recursion
    and fields that take no bytes.

    Each type in `root` keeps its `original`. `complete` is false if some type has no equivalent. `columns` counts the
    Arrow columns, and `item_columns` those within arrays and maps.
    """

    def __init__(self, schema: Any, named: Mapping[str, Any]) -> None:
        self._named, self._numbers = named, count()
        self.columns, self.item_columns, self.complete = 0, 0, True
        self.root = self._simplify(schema, ())

    def _simplify(self, schema: Any, parents: tuple[str, ...]) -> Any:
        self.columns += 1
        if isinstance(schema, list):
            self.complete &= 0 < len(schema) <= _MOST_BRANCHES
            # A union may hold a type only once, unless it is a record.
            return [each if each == "null" else self._record(value=self._simplify(each, parents)) for each in schema]
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        original = {key: schema[key] for key in ("type", "logicalType", "scale", "size") if key in schema}
        return self._equivalent(schema, parents) | {"original": original}

    def _equivalent(self, schema: dict[str, Any], parents: tuple[str, ...]) -> dict[str, Any]:
        self.complete &= self.columns <= _MOST_COLUMNS
        match schema["type"]:
            case "record" | "error" if schema["name"] in parents or self.columns > _MOST_COLUMNS:
                return self._enum([])  # No value fits it, so only the records that get here are read one by one.
            case "record" | "error":
                fields = [field for field in schema["fields"] if field["type"] != "null"]
                types = [self._simplify(field["type"], (*parents, schema["name"])) for field in fields]
                return self._record(*types) | {"names": [field["name"] for field in fields]}
            case "array" | "map":
                return self._array(schema, parents)
            case "enum":
                self.columns += max(map(len, schema["symbols"]), default=0) // 8  # Each value is spelled out.
                return self._enum(schema["symbols"])
            case "fixed":
                floats, rest = divmod(min(schema["size"], 4 * _MOST_COLUMNS), 4)
                self.columns += floats
                self.complete &= not rest and self.columns <= _MOST_COLUMNS
                return self._record(*["float"] * (floats + bool(rest)))
            case "bytes":
                return self._record(bytes="string")
            case "int":
                return {"type": "long"}
        return {"type": schema["type"]}

    def _array(self, schema: dict[str, Any], parents: tuple[str, ...]) -> dict[str, Any]:
        before = self.columns
        if schema["type"] == "map":
            items = self._record(key="string", value=self._simplify(schema["values"], parents))
        else:
            items = self._simplify(schema["items"], parents)
        self.item_columns = max(self.item_columns, self.columns - before)
        return {"type": "array", "items": items}

    def _record(self, *unnamed: Any, **named: Any) -> dict[str, Any]:
        types = {f"f{index}": each for index, each in enumerate(unnamed)} | named
        self.complete &= bool(types) and not any(map(_is_null, types.values()))
        fields = [{"name": name, "type": each} for name, each in types.items()]
        return {"type": "record", "name": f"T{next(self._numbers)}", "fields": fields}

    def _enum(self, symbols: list[str]) -> dict[str, Any]:
        return {"type": "enum", "name": f"T{next(self._numbers)}", "symbols": symbols}


def _is_null(schema: Any) -> bool:
    return isinstance(schema, dict) and schema["type"] == "null"
