"""Compiles the few loops that numpy cannot express."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

_P = ParamSpec("_P")
_R = TypeVar("_R")


def compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compiled code checks no bounds: the function itself must, wherever an index comes from outside.

    The cache notices changes to the function's own file only, so it must call no compiled function in another.
    """
    try:
        return cast(Callable[_P, _R], numba.njit(cache=True)(function))
    except RuntimeError:  # No folder is writable, as in a read-only container.
        return cast(Callable[_P, _R], numba.njit(function))
