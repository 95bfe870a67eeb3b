"""The built-in models by name. Their descriptions need SciPy, which a user's own model should not wait for."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .built_ins import BuiltIn

_NAMES = ("flip-test", "sample-size", "side-bias", "labelling", "ladder-power")


class _Catalog(Mapping[str, "BuiltIn"]):
    def __getitem__(self, name: str) -> "BuiltIn":
        if name not in _NAMES:
            raise KeyError(name)
        from .built_ins import DESCRIBED

        return DESCRIBED[name]

    def __contains__(self, name: object) -> bool:
        return name in _NAMES

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


BUILT_INS = _Catalog()
