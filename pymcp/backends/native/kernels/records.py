"""Structured dtypes with named fields, which kernels read as attributes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type IndexArray = NDArray[np.uint32]  # unsigned indices need no wraparound check
type RecordArray = NDArray[Any]
type KernelAddress = int  # a result of `link_kernel`, or `UNLINKED`

ABSENT = -1  # an index that refers to nothing
UNLINKED = 0  # the address of a kernel that the model does not need


def define_record(**field_types: type | tuple[type, int]) -> np.dtype:
    """Return a structured dtype. A pair `(type, length)` declares an array field."""
    return np.dtype(list(field_types.items()), align=True)


def create_record(dtype: np.dtype, /, **fields: Any) -> tuple:
    """Return one element for `np.array(elements, dtype)`. Every field must be passed."""
    assert dtype.names is not None
    assert len(fields) == len(dtype.names)
    return tuple(fields[name] for name in dtype.names)
