"""What a function that was given as an object relies on, and a pickle of it does not carry."""

import warnings
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np


def set_up_as_caller(
    filters: Sequence[tuple[Any, ...]],
    numpy_errors: Mapping[str, Any],
    formula_names: Sequence[tuple[FunctionType, Mapping[str, Any]]],
) -> None:
    for arguments in reversed(filters):
        warnings.filterwarnings(*arguments)
    np.seterr(**numpy_errors)
    for function, names in formula_names:
        function.__globals__.update(names)
