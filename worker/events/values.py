"""The limits on an event's values, and how categories are tidied. Files and the stream share both."""

import numpy as np

from crad_models.features import Texts
from worker.compiled import Bytes, compiled
from worker.events.cards import mask_rows

LARGEST_NUMBER = float(np.finfo(np.float32).max)
LONGEST_ID = 256
LONGEST_CATEGORY = 128
CATEGORY_READ = LONGEST_CATEGORY + 32  # Enough to recognise a card number that straddles the cut.

NO_NUMBER = ["", "na", "n/a", "#n/a", "nan", "null", "none"]
BOOLEANS = {"true": 1.0, "false": 0.0}

NUMBER_RULE = "must be finite and within ±3.4e38"
ID_RULE = f"must be at most {LONGEST_ID} bytes long"


@compiled
def _cut(texts: Bytes) -> None:
    for row in range(len(texts)):
        text = texts[row]
        cut = LONGEST_CATEGORY
        while 0 < cut < len(text) and text[cut] & 0xC0 == 0x80:  # Never cut inside a UTF-8 character.
            cut -= 1
        text[cut:] = 0


def tidy_categories(texts: Texts) -> Texts:
    """Masks card numbers before any model, log or alert can see them; shortens long values; trims spaces."""
    width = max(1, min(texts.itemsize, CATEGORY_READ))
    copy = texts.astype(f"S{width}")
    cells = copy.view(np.uint8).reshape(len(copy), width)
    mask_rows(cells)
    _cut(cells)
    return np.strings.strip(copy)
