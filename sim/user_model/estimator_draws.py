"""A generator for scikit-learn's estimators that have no `random_state`, inside a model's process.

Many of them, such as Lasso and SVC, draw a seed that they never use. From NumPy's global generator, that could not be
told from a draw that matters.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np


def divert_estimator_draws(generator: Callable[[], np.random.RandomState | None]) -> None:
    """For the life of the process. Where `generator` gives None, scikit-learn gets the global one after all."""

    class Diverting(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name == "_rand" and sys._getframe(1).f_globals.get("__name__", "").startswith("sklearn."):
                return generator() or super().__getattribute__(name)
            return super().__getattribute__(name)

    module: ModuleType = sys.modules["numpy.random.mtrand"]  # `check_random_state(None)` returns its `_rand`
    module.__class__ = Diverting
