"""A function that was given as an object: the files that carry it to a worker, and digests of all that it is.

A pickle's bytes hold the names of notebook cells, line numbers and the order of sets, which differ in a new kernel.
So a function is known by its compiled code and by every value that it refers to.
"""

import dis
import functools
import hashlib
import io
import pickle
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from ...sim.contract import signature_of
from ...sim.user_model.caller_state import set_up_as_caller
from ...sim.user_model.file_watch import DATA_SUFFIXES
from ...sim.user_model.installed import is_installed

FILE = "function.py"
_PICKLE = "function.pickle"
_LOADER = f"""\
import pathlib
import pickle

data_files = {{data_files!r}}  # the watch on files looks here for those that C code may read
pickled = pathlib.Path(__file__).with_name({_PICKLE!r}).read_bytes()
globals()[{{name!r}}], captured, set_up = pickle.loads(pickled)
set_up()
"""
TAKEN_NAMES = ("captured", "set_up")
_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}
_CACHED = type(functools.cache(print))
# SciPy's distributions hold NumPy's global generator. A worker has its own, which the guard on randomness watches.
_GLOBAL_GENERATORS = {id(pkgutil.resolve_name(name)): name for name in ("numpy.random.mtrand:_rand", "random:_inst")}
_BOOKKEEPING = {  # of a module or a class, which says where it was defined or what Python has cached for it
    *("__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__warningregistry__"),
    *("__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl", "__annotations_cache__"),
    *("__annotate__", "__annotate_func__", "__annotations__", "__conditional_annotations__"),
}


@dataclass
class _Found:
    """Among all that a function refers to."""

    modules: set[ModuleType] = field(default_factory=set)  # the user's own
    data_files: set[str] = field(default_factory=set)

    def note_if_data_file(self, value: object) -> None:
        if isinstance(value, str | PurePath) and str(value).endswith(DATA_SUFFIXES):
            self.data_files.add(str(value))


def packed(function: Callable[..., Any], name: str) -> tuple[dict[str, bytes], dict[str, str]]:
    """The files, from which `FILE` loads it as `name`; and a digest of its code, and of each value that it captures."""
    found = _Found()
    parts: dict[str, Any] = {"function": function}
    known = []
    if isinstance(function, FunctionType) and _is_own(function):
        known = [function]
        found.modules.update(_own_modules(function))
        parts = {"function": _definition(function)}
        parts |= {f"captured:{key}": value for key, value in _captured(function).items()}
    parts["function"] = [parts["function"], str(signature_of(function))]  # whose annotations convert the parameters
    filters = _raising_filters()
    if filters or np.geterr() != _NUMPY_ERRORS:
        parts["warnings"] = [filters, np.geterr()]
    seen = {key: list(known) for key in parts}
    digests = {key: _digest(part, seen[key], found) for key, part in parts.items()}
    reached = [each for objects in seen.values() for each in objects if isinstance(each, FunctionType)]
    held = [_captured(each) for each in reached]  # the guard on randomness looks here for kept generators
    set_up = functools.partial(set_up_as_caller, filters, np.geterr(), [(each, _in_formulas(each)) for each in reached])
    with ExitStack() as stack:
        for module in found.modules:
            if module.__name__ != "__main__" and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        file = io.BytesIO()
        _Pickler(file).dump((function, held, set_up))
    loader = _LOADER.format(name=name, data_files=sorted(found.data_files))
    return {FILE: loader.encode(), _PICKLE: file.getvalue()}, digests


def _raising_filters() -> list[tuple[Any, ...]]:
    """The caller's warning filters that make errors, with those that take precedence over them."""
    raising = [number for number, (action, *_) in enumerate(warnings.filters) if action == "error"]
    return [
        (action, getattr(message, "pattern", ""), category, getattr(module, "pattern", module or ""), line)
        for number, (action, message, category, module, line) in enumerate(warnings.filters)
        if any(later >= number and _overlap(category, warnings.filters[later][2]) for later in raising)
    ]


def _overlap(first: Any, second: Any) -> bool:
    return issubclass(first, second) or issubclass(second, first)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, _CACHED) and _is_own(obj):  # pickle would look for it by name, in a module that is not there
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if id(obj) in _GLOBAL_GENERATORS:
            return pkgutil.resolve_name, (_GLOBAL_GENERATORS[id(obj)],)
        return super().reducer_override(obj)


def _cached(function: Callable[..., Any], parameters: Any) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Hasher(cloudpickle.Pickler):
    """Pickles into a hash, with a stand-in for whatever would pickle otherwise in another process."""

    def __init__(self, seen: list[Any], found: _Found) -> None:
        self.hash = hashlib.sha256()
        self._seen = seen
        self._found = found
        super().__init__(self)

    def write(self, data: bytes) -> None:
        self.hash.update(pickle.PickleBuffer(data).raw())

    def persistent_id(self, obj: Any) -> Any:
        self._found.note_if_data_file(obj)
        if type(obj) is str:  # pickle writes a string that it has met before in another way
            return b"text " + obj.encode(errors="surrogatepass")
        if id(obj) in _GLOBAL_GENERATORS:
            return [_GLOBAL_GENERATORS[id(obj)]]
        if type(obj) in (set, frozenset):
            return ["set", *sorted(_digest(item, list(self._seen), self._found) for item in obj)]
        if type(obj).__name__ == "DataFrame" and type(obj).__module__.startswith("pandas"):  # however it lies in memory
            parts = [obj.columns, obj.index, obj.attrs, *(column.copy().array for _, column in obj.items())]
            return ["DataFrame", *(_digest(part, self._seen, self._found) for part in parts)]
        if isinstance(obj, CodeType):
            counts = obj.co_argcount, obj.co_posonlyargcount, obj.co_kwonlyargcount, obj.co_flags
            names = obj.co_names, obj.co_varnames, obj.co_freevars, obj.co_cellvars
            return [repr((obj.co_code, obj.co_exceptiontable, counts, names)), *obj.co_consts]
        if type(obj).__module__ == "numba.core.registry" and hasattr(obj, "py_func"):
            return ["numba", obj.py_func, repr(sorted(obj.targetoptions.items()))]
        if isinstance(obj, _CACHED) and _is_own(obj):
            return ["cached", obj.__wrapped__]
        if isinstance(obj, FunctionType | type | ModuleType) and _is_own(obj):
            return self._own(obj)
        return None

    def _own(self, obj: FunctionType | type | ModuleType) -> Any:
        for number, earlier in enumerate(self._seen):
            if earlier is obj:
                return ["again", number]
        self._seen.append(obj)
        self._found.modules.update(_own_modules(obj))
        if isinstance(obj, FunctionType):
            return [*_definition(obj), _captured(obj)]
        members = {name: value for name, value in vars(obj).items() if name not in _BOOKKEEPING}
        return [obj.__name__, getattr(obj, "__bases__", None), members]


def _digest(value: Any, seen: list[Any], found: _Found) -> str:
    hasher = _Hasher(seen, found)
    hasher.dump(value)
    return hasher.hash.hexdigest()


def _definition(function: FunctionType) -> list[Any]:
    return [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]


def _captured(function: FunctionType) -> dict[str, Any]:
    """The globals that its code names, and its closure."""
    names = _global_names(function.__code__)
    captured = {name: function.__globals__[name] for name in names if name in function.__globals__}
    captured.pop("__file__", None)
    captured |= _in_formulas(function)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            captured[name] = cell.cell_contents
    return captured


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _in_formulas(function: FunctionType) -> dict[str, Any]:
    """The modules and functions that its formulas name, as `np` in "y ~ np.log(x)"."""
    formulas = (text for text in _texts(function.__code__) if "~" in text)
    named = {name: function.__globals__.get(name) for text in formulas for name in re.findall(r"(\w+)[.(]", text)}
    return {name: value for name, value in named.items() if callable(value) or isinstance(value, ModuleType)}


def _texts(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _texts(constant)
        elif isinstance(constant, str):
            yield constant


def _own_modules(obj: Any) -> list[ModuleType]:
    module = obj if isinstance(obj, ModuleType) else sys.modules.get(obj.__module__)
    return [module] if module and _is_own(module) and sys.modules.get(module.__name__) is module else []


def _is_own(obj: Any) -> bool:
    """Whether it travels by value: it is the user's own, or it cannot be imported by name."""
    if isinstance(obj, ModuleType):
        # A package without __init__.py has only its folders.
        files = [
            getattr(obj, "__file__", None) or "",
            *(f"{path}/__init__.py" for path in vars(obj).get("__path__", ())),
        ]
        return obj.__name__ == "__main__" or any(file.endswith(".py") and not is_installed(file) for file in files)
    module = sys.modules.get(obj.__module__)
    return module is None or _is_own(module) or "<" in obj.__qualname__
