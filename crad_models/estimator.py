"""scikit-learn's habits, without importing it."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Annotated, Any, Self, get_type_hints

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from torch import Tensor, nn

from crad_models.device import choose_device, seeded
from crad_models.errors import ModelError
from crad_models.features import Floats
from crad_models.networks import OnStep, in_blocks
from crad_models.selection import Selection
from crad_models.sets import Matrix, Sets, as_rows, as_sets

Fraction = Annotated[float, Field(ge=0, lt=1)]
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_STRICT = ConfigDict(strict=True, arbitrary_types_allowed=True)


@dataclass(eq=False, kw_only=True, repr=False)
class Estimator(ABC):
    """Parameters are dataclass fields, checked by `fit`. What `fit` learns has a name that ends in `_`."""

    random_state: Annotated[int, Field(ge=0, lt=2**64)] | None = None
    device: str | torch.device = "auto"

    def fit(self, X: Matrix, y: ArrayLike | None = None, *, validation: tuple[Matrix, ArrayLike] | None = None) -> Self:
        """Learn from the rows of `X`, scaled by the caller to about unit range.

        `y` gives each row a `Label` or its name ("fraud", "low_risk", "legit", None), or True for known fraud.
        Given `validation`, another `(X, y)`, the weights kept are those of the epoch that ranks it best.
        """
        self._check_parameters()
        try:
            device = choose_device(self.device)
        except RuntimeError:
            raise ModelError(f"device={self.device!r} cannot be used: it should be 'auto', 'cpu' or 'cuda'") from None
        sets = as_sets(X, y, device)
        if validation is None:
            return self.fit_sets(sets)
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise ModelError("validation must be a pair, (X, y)")
        try:
            held_out = as_sets(validation[0], validation[1], device, sets.fraud.shape[1])
        except ModelError as error:
            raise ModelError(f"in the validation split, {error}") from None
        return self.fit_sets(sets, validation=held_out)

    def fit_sets(self, sets: Sets, *, validation: Sets | None = None, on_step: OnStep = lambda: None) -> Self:
        """`fit` for tensors that are already sorted by label. It trains on the device that holds them."""
        self._check_parameters()
        vars(self).pop("n_features_in_", None)  # A fit that fails must not leave half a model in use.
        pool = sets.everyday()
        if len(pool) < 2:
            raise ModelError(f"only {len(pool)} rows are unlabelled or legit; add ordinary rows, which need no labels")
        selection = None if validation is None else self._selection(validation)
        self.device_ = pool.device
        with seeded(secrets.randbits(63) if self.random_state is None else int(self.random_state), pool.device):
            self._fit(pool, sets, selection, on_step)
        if not in_blocks(self._score, pool[:1024]).isfinite().all():
            raise ModelError("training diverged; scale the features to about unit range, or lower learning_rate")
        self.validation_scores_ = selection.history if selection else []
        self.n_features_in_ = pool.shape[1]
        return self

    def decision_function(self, X: Matrix) -> Floats:
        """One score a row. Higher is more anomalous."""
        return self._apply(self._score, X)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        known = self.get_params()
        if unknown := sorted(parameters.keys() - known.keys()):
            raise ModelError(f"{type(self).__name__} has no parameter {unknown[0]!r}; it has {', '.join(known)}")
        vars(self).update(parameters)
        return self

    def __repr__(self) -> str:
        changed = (field.name for field in fields(self) if getattr(self, field.name) is not field.default)
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> SimpleNamespace:
        """The parts of scikit-learn's `Tags` that `Pipeline` and `GridSearchCV` read."""
        return SimpleNamespace(
            estimator_type=None,
            requires_fit=True,
            array_api_support=False,
            input_tags=SimpleNamespace(pairwise=False, sparse=False),
            target_tags=SimpleNamespace(required=False, multi_output=False),
            classifier_tags=None,
            regressor_tags=None,
            transformer_tags=None,
        )

    @abstractmethod
    def _fit(self, pool: Tensor, sets: Sets, selection: Selection | None, on_step: OnStep) -> None: ...

    @abstractmethod
    def _score(self, rows: Tensor) -> Tensor: ...

    @abstractmethod
    def _selection(self, validation: Sets) -> Selection: ...

    def _check_parameters(self) -> None:
        hints = get_type_hints(type(self), include_extras=True)
        for name, value in self.get_params().items():
            try:
                TypeAdapter(hints[name], config=_STRICT).validate_python(
                    value.item() if isinstance(value, np.generic) else value
                )
            except ValidationError as error:
                reasons = ", or ".join(fault["msg"].removeprefix("Input should ") for fault in error.errors())
                raise ModelError(f"{name}={value!r} cannot be used: it should {reasons}") from None

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise ModelError(f"this {type(self).__name__} is not fitted; call fit first")

    def _apply(self, function: Callable[[Tensor], Tensor], table: Matrix) -> Floats:
        self._check_fitted()
        return in_blocks(function, as_rows(table, self.device_, self.n_features_in_)).cpu().numpy()

    def _adopt(self, name: str, network: nn.Module, inputs: int, outputs: int | None) -> tuple[nn.Module, int]:
        """A copy of a network to train, so that the caller's is left as it was, and the width of its output."""
        network = deepcopy(network).to(self.device_, torch.float32).eval()
        if not any(parameter.requires_grad for parameter in network.parameters()):
            raise ModelError(f"the {name} has no weights to train")
        try:
            with torch.no_grad():
                output = network(torch.zeros(2, inputs, device=self.device_))
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            raise ModelError(f"the {name} must take one tensor of shape (rows, {inputs}): {error}") from error
        shape = tuple(output.shape) if isinstance(output, Tensor) else ()
        if len(shape) != 2 or shape != (2, outputs or shape[1]):
            found = f"the shape {shape}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
            raise ModelError(f"the {name} must give a tensor of shape (rows, {outputs or 'k'}); 2 rows gave {found}")
        return network.train(), shape[1]
