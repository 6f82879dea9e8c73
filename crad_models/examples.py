"""The labelled rows that a model hands on to its refits, which would otherwise forget what its file taught."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import ConfigDict, model_validator

from crad_models.baseline import Baseline
from crad_models.features import Features, Label, Labels, Texts
from crad_models.frozen import Frozen
from crad_models.profiles import CategoryProfile

_MOST = {Label.FRAUD: 1000, Label.LOW_RISK: 500, Label.LEGIT: 500}


class Examples(Frozen):
    """Column by column, with no ids. Numbers are float32. A category's rare values, which may be personal, are null.

    `baseline` is that of their file, once they have been handed on.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    labels: tuple[Label, ...]
    numbers: tuple[bytes, ...]
    categories: tuple[tuple[str | None, ...], ...]
    baseline: Baseline | None = None

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        lengths = {len(column) / 4 for column in self.numbers} | {len(column) for column in self.categories}
        if lengths != {len(self.labels)}:
            raise ValueError("each example needs a value for each field")
        return self

    @classmethod
    def of(cls, features: Features, labels: Labels, profiles: Sequence[CategoryProfile], seed: int) -> Self:
        rng = np.random.default_rng(seed)
        rows = np.concatenate([rng.permutation(np.flatnonzero(labels == each))[:most] for each, most in _MOST.items()])
        kept = features[rows]
        return cls(
            labels=tuple(labels[rows].tolist()),
            numbers=tuple(column.astype("<f4").tobytes() for column in kept.numbers.T),
            categories=tuple(map(_common_only, kept.categories, profiles)),
        )

    def rows(self) -> tuple[Features, Labels]:
        """Each rare value comes back as a text of its own, so that it is rare again."""
        numbers = np.frombuffer(b"".join(self.numbers), "<f4").reshape(len(self.numbers), len(self.labels))
        categories = tuple(
            np.array([(f"?{row}" if text is None else text).encode() for row, text in enumerate(column)], np.bytes_)
            for column in self.categories
        )
        return Features(numbers.T, categories), np.array(self.labels, np.int8)


def _common_only(texts: Texts, profile: CategoryProfile) -> tuple[str | None, ...]:
    common = (profile.places(texts) < len(profile.values)) | (texts == b"")
    return tuple(text.decode() if keep else None for text, keep in zip(texts.tolist(), common, strict=True))
