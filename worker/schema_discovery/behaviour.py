"""Proposes behaviour features for a file that has a time, and columns that name cards, terminals and the like."""

import re

from worker.files.table import Table
from worker.schema_discovery.guess import GuessedSchema
from worker.schema_discovery.roles import ColumnRole, is_business_id
from worker.settings import BehaviourSettings

_PAYERS = [re.compile(each, re.IGNORECASE) for each in (r"card|(^|[\W_])(pan|cc)([\W_]|$)", "account|cust|user|client")]
_PLACES = re.compile("terminal|merchant|device|shop|store", re.IGNORECASE)
_HABITS = re.compile("country|device|merchant", re.IGNORECASE)
_AMOUNT = re.compile(r"amount|(^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))(amt|price|total)$", re.IGNORECASE)
_MOST_DISTINCT = 0.9
_MOST_FIELDS = 3
_LABEL_DELAY = "7d"


def propose_behaviour(table: Table, guessed: GuessedSchema) -> BehaviourSettings | None:
    schema = guessed.schema
    identifiers = {name for name, role in guessed.left_out.items() if role is ColumnRole.IDENTIFIER}
    identifiers |= {each.name for each in table.frame if each.name in schema.categories and is_business_id(each)}
    columns = (each for each in table.frame if each.name in identifiers)
    recurring = [
        each.name for each in columns if not each.dtype.is_float() and each.n_unique() <= _MOST_DISTINCT * each.count()
    ]
    places = list(filter(_PLACES.search, recurring))
    payer = next((name for kind in _PAYERS for name in recurring if kind.search(name) and name not in places), None)
    frauds_of = [*filter(None, [payer]), *places][:_MOST_FIELDS] if guessed.label_field else []
    if not schema.time_field or not (payer or frauds_of):
        return None
    amounts = (name for name in schema.numbers if _AMOUNT.search(name) and name not in schema.derived)
    others = (name for name in schema.categories if name not in (*places, *schema.derived))
    habits = list(filter(_HABITS.search, (*others, *places)))
    return BehaviourSettings(
        entity=payer,
        amount=next(amounts, None) if payer else None,
        new_values=tuple(habits[:_MOST_FIELDS]) if payer else (),
        frauds_of=tuple(frauds_of),
        label_delay=_LABEL_DELAY if frauds_of else None,
    )
