"""What a user's function must accept and return."""

import difflib
import hashlib
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

CONVERGED = "converged"
MOST_MEASURES = 1000
RESERVED: tuple[str, ...] = ("replication", "replication_failed")


class BadModel(Exception):
    """The model cannot be used at all, as opposed to failing in some replications."""


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Its signature with none of the user's objects in it, so that another process can read it."""
    plain = []
    for each in inspect.signature(function).parameters.values():
        annotation = {"int": int, "float": float}.get(str(each.annotation), each.annotation)
        if not any(annotation is kept for kept in (int, float, each.empty)):
            annotation = object
        default = each.default if each.default is each.empty or type(each.default) in (int, float) else None
        plain.append(each.replace(annotation=annotation, default=default))
    return inspect.Signature(plain)


def is_batched(signature: inspect.Signature) -> bool:
    return "size" in signature.parameters


def received(signature: inspect.Signature, parameters: Mapping[str, Any]) -> str:
    """A digest of what the function can tell of its arguments, such as 10 from 10.0 and the order of a mapping."""
    arguments = arguments_for(signature, parameters)
    named = [name for name, each in signature.parameters.items() if name in arguments and each.kind != each.VAR_KEYWORD]
    ordered = {name: arguments[name] for name in [*named, *arguments]}  # only **keywords see the config's order
    return hashlib.sha256(json.dumps(ordered).encode()).hexdigest()


def arguments_for(signature: inspect.Signature, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A cell's parameters, once they are known to fit the function's signature."""
    taken = list(signature.parameters.values())
    rng = taken[0] if taken else None
    if rng is None or rng.kind in (rng.KEYWORD_ONLY, rng.VAR_KEYWORD) or rng.name in (*parameters, "size"):
        raise BadModel("its first argument must be the random generator, as in simulate(rng, ...)")
    if "size" in parameters:
        raise BadModel("'size' is the number of replications in a batch, and cannot be a parameter; rename yours")
    named = {each.name: each for each in taken[1:] if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}
    for name in parameters if taken[-1].kind != rng.VAR_KEYWORD else ():
        if name not in named:
            nearest = difflib.get_close_matches(name.lower(), named, n=1)
            fix = f"did you mean '{nearest[0]}'?" if nearest else f"it takes {', '.join(named) or 'none'}"
            raise BadModel(f"it has no parameter '{name}'; {fix}")
    for name, each in named.items():
        if name not in (*parameters, "size") and each.default is each.empty:
            raise BadModel(f"its parameter '{name}' has no value; give one under parameters or grid")
    return {name: _as_declared(named[name], value) if name in named else value for name, value in parameters.items()}


def _as_declared(parameter: inspect.Parameter, value: Any) -> Any:
    """A number as the type of the parameter's annotation, or else of its default."""
    stated = parameter.annotation is not parameter.empty
    kind = parameter.annotation if stated else type(parameter.default)
    if type(value) in (int, float) and (kind is float or (kind is int and value == int(value))):
        return kind(value)
    if stated and (kind is int or kind is float) and value is not None:
        raise BadModel(f"its parameter '{parameter.name}' is declared {kind.__name__}, and the config gives {value!r}")
    return value


def copy_of(value: Any) -> Any:
    """A deep copy of a JSON value, several times faster than `copy.deepcopy`."""
    if isinstance(value, dict):
        return {key: copy_of(item) for key, item in value.items()}
    return [copy_of(item) for item in value] if isinstance(value, list) else value


def as_measures(returned: Any) -> Mapping[Any, Any]:
    if (type(returned) is dict or isinstance(returned, Mapping)) and returned:
        return returned
    found = "no measures" if isinstance(returned, Mapping) else type(returned).__name__
    raise BadModel(f"it must return a dict of measures, such as {{'significant': p < 0.05}}, and returned {found}")


def measure_names(rows: list[dict[Any, Any]]) -> list[str]:
    merged: dict[Any, Any] = {}
    for row in rows:
        merged |= row
    for name in merged:
        if not isinstance(name, str) or name in RESERVED:
            raise BadModel(f"a measure cannot be called {name!r}; use text other than {' and '.join(RESERVED)}")
    if len(merged) > MOST_MEASURES:
        raise BadModel(f"it returned more than {MOST_MEASURES:,} different measures")
    return list(merged)


def as_numbers(name: str, column: Any, size: int, *, batched: bool) -> np.ndarray:
    """A measure's values as floats, with None and masked values as NaN."""
    try:
        array = np.asanyarray(column)
    except ValueError:
        array = None
    if array is None or array.shape != (size,):
        shape = "uneven lengths" if array is None else f"shape {array.shape if batched else array.shape[1:]}"
        if batched:
            raise BadModel(f"it takes `size`, so measure '{name}' must be an array of shape ({size},), and has {shape}")
        raise BadModel(f"measure '{name}' must be one number, and has {shape}; to return arrays, take `size`")
    if array.dtype.kind not in "biuf":
        for value in column:
            if not (value is None or isinstance(value, int | float | np.bool_ | np.integer | np.floating)):
                raise BadModel(f"measure '{name}' must be a number, true or false, and is {value!r:.60}")
    try:
        return np.ma.filled(array.astype(float), np.nan)
    except OverflowError:
        raise BadModel(
            f"measure '{name}' is a whole number too large for a float (above 1.8e308); return its logarithm"
        ) from None
