"""How the kernels are compiled, cached and given their parameters."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from pydantic import BaseModel

_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()[:12]
_FIELDS = {bool: "?", int: "i8", float: "f8"}


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls, and keep the machine code on disk.

    There is no fast-math, so every processor gives the same bits.
    """
    # numba notices a change only in the function's own file, and would go on using stale inlined steps.
    function.__qualname__ += f"_{_SOURCES}"
    try:
        return cast(Any, numba.njit(cache=True, error_model="numpy")(function))
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return cast(Any, numba.njit(error_model="numpy")(function))


def step[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only kernels call, to be inlined there."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Any, numba.njit(error_model="numpy", **options)(function))


def record[M: BaseModel](parameters: M) -> M:
    """A model's numbers and flags under the same names, in a form that a kernel can read."""
    names = [*type(parameters).model_fields, *type(parameters).model_computed_fields]
    values = {name: value for name in names if type(value := getattr(parameters, name)) in _FIELDS}
    layout = np.dtype([(name, _FIELDS[type(value)]) for name, value in values.items()], align=True)
    return np.array([tuple(values.values())], layout)[0]
