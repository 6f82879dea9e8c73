"""From field values to the networks' inputs.

The compact columns come first: each number on a robust scale, a flag for each number that can be missing, and
one column for each frequent category and for all others. CR-GAN reads only these. GAD also reads the bins after
them: ramps from 0 to 1 between a number's quantiles, which let a small network draw sharp boundaries.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crad_models.errors import ModelError
from crad_models.features import Features, Floats, Texts
from crad_models.profiles import CategoryProfile, NumberProfile, canonical

_FARTHEST = 1e4  # In spreads from the median. Beyond it all values are alike, and every score stays finite.


class _Vocabulary:
    """Finds each value's column among a field's. The last one takes all values that the profile lacks."""

    def __init__(self, profile: CategoryProfile) -> None:
        values = canonical(np.array([value.encode() for value in profile.values], dtype=np.bytes_))
        self.width = len(values) + 1
        self._columns = np.argsort(values)
        self._sorted = values[self._columns]

    def columns(self, values: Texts) -> NDArray[np.intp]:
        if not len(self._sorted):
            return np.zeros(len(values), np.intp)
        values = canonical(values)
        nearest = np.searchsorted(self._sorted[:-1], values)
        return np.where(self._sorted[nearest] == values, self._columns[nearest], self.width - 1)


class Encoder:
    def __init__(
        self, numbers: Sequence[NumberProfile], categories: Sequence[CategoryProfile], device: torch.device
    ) -> None:
        def floats(values: Sequence[float]) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)[:, None]

        def indices(values: Sequence[int]) -> Tensor:
            return torch.tensor(values, dtype=torch.int64, device=device)

        self.device = device
        self._vocabularies = [_Vocabulary(profile) for profile in categories]
        flagged = [field for field, profile in enumerate(numbers) if profile.can_be_missing]
        bins = [(field, *edges) for field, profile in enumerate(numbers) for edges in pairwise(profile.knots)]
        one_hot = [len(numbers) + field for field, each in enumerate(self._vocabularies) for _ in range(each.width)]

        self._median = floats([profile.median for profile in numbers])
        self._spread = floats([profile.spread for profile in numbers])
        self._flagged = indices(flagged)
        self._one_hot_starts = np.cumsum([0] + [each.width for each in self._vocabularies])[:-1].tolist()
        self._bin_field = indices([field for field, _, _ in bins])
        self._bin_start = floats([low for _, low, _ in bins])
        self._bin_width = floats([min(max(high - low, 1e-30), 1e38) for _, low, high in bins])
        self._bin_usual = floats([float(high <= numbers[field].median) for field, _, high in bins])
        self._widths = [len(numbers), len(flagged), len(one_hot), len(bins)]

        self.number_count, self.fields = len(numbers), len(numbers) + len(categories)
        self.compact_width = sum(self._widths[:-1])
        # For distances between rows. A scaled number spans several units, and every other column one.
        self.column_scale = torch.ones(sum(self._widths), device=device)
        self.column_scale[: len(numbers)] = 0.5
        self.field_of_column = torch.cat([indices([*range(len(numbers)), *flagged, *one_hot]), self._bin_field])

    def __call__(self, features: Features) -> Tensor:
        inputs = np.empty((self.fields, len(features)), np.float32).T
        self.fill(inputs, features)
        return self.encode(torch.from_numpy(inputs).to(self.device))

    def fill(self, inputs: Floats, features: Features) -> None:
        """The part that needs the CPU. Each row gets an event's numbers, and then its categories' columns."""
        given = features.numbers.shape[1], len(features.categories)
        if given != (expected := (self.number_count, len(self._vocabularies))):
            raise ModelError("the detector reads {} numbers and {} categories, not {} and {}".format(*expected, *given))
        _narrow(features.numbers, inputs[:, : self.number_count])
        for index, (vocabulary, start) in enumerate(zip(self._vocabularies, self._one_hot_starts, strict=True)):
            inputs[:, self.number_count + index] = start + vocabulary.columns(features.categories[index])

    def encode(self, inputs: Tensor) -> Tensor:
        """One row an event. In memory the columns are contiguous, which makes each step below one plain sweep."""
        values, columns = inputs.T.contiguous().split_with_sizes([self.number_count, len(self._vocabularies)])
        encoded = inputs.new_empty(sum(self._widths), len(inputs))
        scaled, flags, one_hot, bins = encoded.split_with_sizes(self._widths)

        missing = torch.ne(values, values, out=scaled)  # PyTorch is several times slower with booleans.
        if len(flags):
            torch.index_select(missing, 0, self._flagged, out=flags)
        values = values.nan_to_num().addcmul_(missing, self._median)
        distance = (values - self._median).div_(self._spread)
        # On some CPUs `log1p` takes as long as the widest layer.
        torch.copysign(distance.abs().clamp_(max=_FARTHEST).add_(1).log_(), distance, out=scaled)
        self._fill_bins(values, bins)
        if len(columns):
            one_hot.zero_().scatter_(0, columns.long(), 1.0)
        return encoded.T

    def with_numbers(self, rows: Tensor, scaled: Tensor) -> Tensor:
        """Encoded rows with other scaled numbers, and the bins that go with those."""
        values = scaled.T.abs().expm1().copysign(scaled.T) * self._spread + self._median
        bins = rows.new_empty(self._widths[-1], len(rows))
        self._fill_bins(values.contiguous(), bins)
        return torch.cat([scaled, rows[:, self.number_count : self.compact_width], bins.T], dim=1)

    def _fill_bins(self, values: Tensor, bins: Tensor) -> None:
        torch.index_select(values, 0, self._bin_field, out=bins)
        bins.sub_(self._bin_start).div_(self._bin_width).clamp_(0, 1).sub_(self._bin_usual)


def _narrow(numbers: NDArray[np.floating], into: Floats) -> None:
    """Infinity is refused: it must not pass as normal."""
    with np.errstate(over="ignore"):
        into[:] = numbers
    if np.isinf(into).any():
        raise ModelError("a number is infinite or beyond ±3.4e38; use NaN for a missing value")


def as_float32(numbers: NDArray[np.floating]) -> Floats:
    """A copy at the precision that the networks work in."""
    _narrow(numbers, narrow := np.empty(numbers.shape, np.float32))
    return narrow
