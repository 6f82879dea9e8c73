"""Finds fields in nested JSON. `card.country` is the key `country` within `card`, or else a key with a dot in it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

UNREADABLE_JSON = (msgspec.DecodeError, RecursionError, UnicodeError)


type Tree = dict[str, str | Tree]
"""For each key of an object: the field that it holds, or the keys of the object within."""


def field_tree(names: Iterable[str]) -> Tree:
    return _branches({name: name for name in names})


def _branches(names: dict[str, str]) -> Tree:
    within: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for path, name in names.items():
        for at in range(1, len(path) - 1):
            if path[at] == "." and path[:at] not in names:
                within[path[:at]][path[at + 1 :]] = name
    return {**names, **{key: _branches(rest) for key, rest in within.items()}}


def struct_type(tree: Tree, types: Mapping[str, Any], default: object) -> type[msgspec.Struct]:
    """A struct with these optional keys, in order. They need not be Python's names."""
    keys = {f"f{index}": key for index, key in enumerate(tree)}
    members = [
        (member, types[held] if isinstance(held, str) else struct_type(held, types, default) | None, default)
        for member, held in zip(keys, tree.values(), strict=True)
    ]
    return msgspec.defstruct("Event", members, rename=keys, gc=False)
