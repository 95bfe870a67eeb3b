"""One call of a model: its nested results as flat measures, and what went wrong in each of its methods."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .contract import CONVERGED, BadModel, as_measures, as_numbers
from .problems import ERROR, NOT_CONVERGED, WARNING, ProblemKind

MOST_DEPTH = 10
_UNLUCKY_WORKER = (MemoryError, ImportError)  # another worker might have succeeded, so these are not results
_PLAIN = {float, int, bool, np.float64, np.int64, np.bool_, np.ndarray, type(None)}


@dataclass
class Incident:
    call: int
    kind: ProblemKind
    message: str
    rows: np.ndarray | None = None  # those of a batch that it touches, if not all


@dataclass
class Calls:
    """What some calls came to. Only the first error of each method is held, since each pins its frames."""

    rows: list[dict[Any, Any]] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    errors: dict[str, BaseException] = field(default_factory=dict)  # under "" for the call as a whole
    methods: dict[str, None] = field(default_factory=dict)  # in the order of the model's result


class Caller:
    def __init__(self, describe: Callable[[BaseException], str] = repr) -> None:
        self._describe = describe
        self._calls = Calls()
        self._method: str | None = None  # None between calls
        self._warned: set[ProblemKind] = set()  # in this call

    def count_warnings(self, unless: Callable[[], bool]) -> None:
        """For the life of the process. The model's own filters still hold."""
        show = warnings.showwarning

        def count(message: Any, category: type[Warning], *place: Any) -> None:
            if self._method is None or unless():
                show(message, category, *place)
                return
            text = self._describe(message if isinstance(message, Warning) else category(message))
            kind = ProblemKind.of(self._method, WARNING, text)
            if kind not in self._warned:
                self._warned.add(kind)
                self._calls.incidents.append(Incident(len(self._calls.rows), kind, text))

        warnings.showwarning = count
        warnings.simplefilter("always", append=True)

    def call_each(self, simulate: Callable[[Any], Any], streams: Any, size: int | None) -> Calls:
        """`size` is that of a batch, if the model is batched."""
        calls = self._calls = Calls()
        for rng in streams:
            self._method = ""
            try:
                returned = simulate(rng)
            except _UNLUCKY_WORKER:
                raise
            except (Exception, SystemExit) as error:
                self._note_error("", error)
                row = {}
            else:
                row = dict(as_measures(returned))
                if not _PLAIN.issuperset(map(type, row.values())):
                    row = self._flattened(row, "", size)
            finally:
                self._method = None
            if size:
                row = {name: as_numbers(name, value, size, batched=True) for name, value in row.items()}
            calls.rows.append(row)
            if self._warned:
                self._warned.clear()
                with warnings.catch_warnings():  # entering it makes Python forget which warnings it has shown
                    pass
        return calls

    def _flattened(self, nested: Mapping[Any, Any], method: str, size: int | None) -> dict[Any, Any]:
        if method.count(".") > MOST_DEPTH:
            raise BadModel(f"its result is nested too deep, at '{method:.60}'")
        flat = {}
        for key, value in nested.items():
            name = f"{method}.{key}" if method else key
            value = _as_mapping(value, size)
            is_method = type(value) not in _PLAIN and (callable(value) or isinstance(value, Mapping | Exception))
            measures = self._of_method(str(name), value, size) if is_method else {name: value}
            for repeated in measures.keys() & flat.keys():
                raise BadModel(f"it returned two measures called '{repeated}'; rename one")
            flat |= measures
        return flat

    def _of_method(self, method: str, value: Any, size: int | None) -> dict[Any, Any]:
        self._calls.methods.setdefault(method)
        if callable(value):
            self._method = method
            try:
                value = _as_mapping(value(), size)
            except _UNLUCKY_WORKER:
                raise
            except (Exception, SystemExit) as error:
                value = error
        if isinstance(value, BaseException):
            self._note_error(method, value)
            return {}
        if not isinstance(value, Mapping):
            return {method: value}
        measures = self._flattened(value, method, size)
        return self._where_converged(method, measures, size) if CONVERGED in value else measures

    def _where_converged(self, method: str, measures: dict[Any, Any], size: int | None) -> dict[Any, Any]:
        flag = f"{method}.{CONVERGED}"
        given = measures.get(flag)
        failed = as_numbers(flag, given if size else [given], size or 1, batched=bool(size)) == 0
        if not failed.any():
            return measures
        message = f"it returned {CONVERGED}: false"
        kind = ProblemKind.of(method, NOT_CONVERGED, message)
        self._calls.incidents.append(Incident(len(self._calls.rows), kind, message, failed))
        if not size:
            return dict.fromkeys(measures) | {flag: given}
        columns = {name: as_numbers(name, value, size, batched=True) for name, value in measures.items()}
        return {name: np.where(failed, np.nan, column) for name, column in columns.items()} | {flag: given}

    def _note_error(self, method: str, error: BaseException) -> None:
        message = self._describe(error)
        self._calls.errors.setdefault(method, error)
        self._calls.incidents.append(Incident(len(self._calls.rows), ProblemKind.of(method, ERROR, message), message))


def _as_mapping(value: Any, size: int | None) -> Any:
    """Of a named tuple or a pandas Series, unless the Series is a batch's column. Any other value stays as it is."""
    if hasattr(value, "_asdict"):
        return value._asdict()
    return value.to_dict() if not size and type(value).__name__ == "Series" else value
