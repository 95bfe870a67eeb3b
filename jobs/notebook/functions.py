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
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from ...sim.contract import signature_of
from ...sim.user_model.installed import is_installed

FILE = "function.py"
_PICKLE = "function.pickle"
_LOADER = f"""\
import pathlib
import pickle

globals()[{{name!r}}], captured = pickle.loads(pathlib.Path(__file__).with_name({_PICKLE!r}).read_bytes())
"""
_CACHED = type(functools.cache(print))
# SciPy's distributions hold NumPy's global generator. A worker has its own, which the guard on randomness watches.
_GLOBAL_GENERATORS = {id(pkgutil.resolve_name(name)): name for name in ("numpy.random.mtrand:_rand", "random:_inst")}
_BOOKKEEPING = {  # of a module or a class, which says where it was defined or what Python has cached for it
    *("__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__warningregistry__"),
    *("__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl", "__annotations_cache__"),
    *("__annotate__", "__annotate_func__", "__annotations__", "__conditional_annotations__"),
}


def packed(function: Callable[..., Any], name: str) -> tuple[dict[str, bytes], dict[str, str]]:
    """The files, from which `FILE` loads it as `name`; and a digest of its code, and of each value that it captures."""
    modules: set[ModuleType] = set()
    parts: dict[str, Any] = {"function": function}
    known = []
    if isinstance(function, FunctionType) and _is_own(function):
        known = [function]
        modules.update(_own_modules(function))
        parts = {"function": _definition(function)}
        parts |= {f"captured:{key}": value for key, value in _captured(function).items()}
    parts["function"] = [parts["function"], str(signature_of(function))]  # whose annotations convert the parameters
    seen = {key: list(known) for key in parts}
    digests = {key: _digest(part, seen[key], modules) for key, part in parts.items()}
    # The guard on randomness looks for kept generators among the loader's variables.
    held = [_captured(each) for found in seen.values() for each in found if isinstance(each, FunctionType)]
    with ExitStack() as stack:
        for module in modules:
            if module.__name__ != "__main__" and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        file = io.BytesIO()
        _Pickler(file).dump((function, held))
    return {FILE: _LOADER.format(name=name).encode(), _PICKLE: file.getvalue()}, digests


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

    def __init__(self, seen: list[Any], modules: set[ModuleType]) -> None:
        self.hash = hashlib.sha256()
        self._seen = seen
        self._modules = modules
        super().__init__(self)

    def write(self, data: bytes) -> None:
        self.hash.update(pickle.PickleBuffer(data).raw())

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is str:  # pickle writes a string that it has met before in another way
            return b"text " + obj.encode(errors="surrogatepass")
        if id(obj) in _GLOBAL_GENERATORS:
            return [_GLOBAL_GENERATORS[id(obj)]]
        if type(obj) in (set, frozenset):
            return ["set", *sorted(_digest(item, list(self._seen), self._modules) for item in obj)]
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
        self._modules.update(_own_modules(obj))
        if isinstance(obj, FunctionType):
            return [*_definition(obj), _captured(obj)]
        members = {name: value for name, value in vars(obj).items() if name not in _BOOKKEEPING}
        return [obj.__name__, getattr(obj, "__bases__", None), members]


def _digest(value: Any, seen: list[Any], modules: set[ModuleType]) -> str:
    hasher = _Hasher(seen, modules)
    hasher.dump(value)
    return hasher.hash.hexdigest()


def _definition(function: FunctionType) -> list[Any]:
    return [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]


def _captured(function: FunctionType) -> dict[str, Any]:
    """The globals that its code names, and its closure."""
    names = _global_names(function.__code__)
    captured = {name: function.__globals__[name] for name in names if name in function.__globals__}
    captured.pop("__file__", None)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            captured[name] = cell.cell_contents
    return captured


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _own_modules(obj: Any) -> list[ModuleType]:
    module = obj if isinstance(obj, ModuleType) else sys.modules.get(obj.__module__)
    return [module] if module and _is_own(module) and sys.modules.get(module.__name__) is module else []


def _is_own(obj: Any) -> bool:
    """Whether it travels by value: it is the user's own, or it cannot be imported by name."""
    if isinstance(obj, ModuleType):
        file = getattr(obj, "__file__", None) or ""
        return obj.__name__ == "__main__" or (file.endswith(".py") and not is_installed(file))
    module = sys.modules.get(obj.__module__)
    return module is None or _is_own(module) or "<" in obj.__qualname__
