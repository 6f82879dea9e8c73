"""Compiles the few loops that numpy cannot express."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.typing import NDArray
lazy import numba

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Hashes = NDArray[np.uint64]


def compiled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compiled code checks no bounds: the function itself must, wherever an index comes from outside.

    The cache notices changes to the function's own file only, so it must call no compiled function in another.
    """
    try:
        return cast(Callable[P, R], numba.njit(cache=True)(function))
    except RuntimeError:  # No folder is writable, as in a read-only container.
        return cast(Callable[P, R], numba.njit(function))
