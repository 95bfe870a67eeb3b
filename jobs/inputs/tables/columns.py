"""A table's text columns as ids, choices, numbers and flags. A cell that does not fit is refused with its row."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ....cluster.errors import InputError
from ....cluster.messages import counted, hint, listed

MAX_GROUPS = 1000
LARGEST = 1e100  # so that squares and sums stay finite
NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
FLAGS = dict.fromkeys(["true", "yes", "y", "t", "1"], 1) | dict.fromkeys(["false", "no", "n", "f", "0"], 0)


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    """A heading or a keyword, without what people vary in typing it."""
    return re.sub(r"(?<=\w)[\s\-]+(?=\w)", "_", unicodedata.normalize("NFKC", text).strip().casefold()).removesuffix(
        "."
    )


@dataclass(frozen=True)
class Table:
    """`cells` are stripped text, indexed by their row in the file. `unused` are the headings that were not read."""

    path: Path
    cells: pd.DataFrame
    unused: tuple[str, ...] = ()
    row_word: str = "row"
    doubts: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cells)

    def has(self, name: str) -> bool:
        """Whether the column exists and holds anything."""
        return name in self.cells and bool((self.text(name) != "").any())

    def text(self, name: str) -> pd.Series:
        return pd.Series(self.cells[name]) if name in self.cells else pd.Series("", self.cells.index)

    def place(self, at: int) -> str:
        return f"{self.row_word} {self.cells.index[at]}"

    def refuse(self, bad: Any, problem: Callable[[int], str]) -> None:
        """If any row is `bad`, stop with the `problem` of the first, which is given that row's position."""
        if len(rows := np.flatnonzero(bad)):
            more = f" ({counted(len(rows) - 1, 'more ' + self.row_word)} like it)" if len(rows) > 1 else ""
            raise InputError(f"{self.path}, {self.place(rows[0])}: {problem(rows[0])}{more}")

    def quote(self, name: str, at: int) -> str:
        cell = self.text(name).iloc[at]
        return f"{name} {cell[:60]!r}" if cell else f"an empty {name}"

    def ids(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's code, and the distinct ids in sorted order, so that codes do not depend on the rows' order."""
        self.refuse(self.text(name) == "", lambda _: f"{name} is empty; fill it in, or delete the row")
        codes, distinct = pd.factorize(self.text(name), sort=True)
        loose = pd.Series(distinct).str.lower().str.replace(r"\x1b\[[0-9;]*m|[\x00-\x1f]|\.$", "", regex=True)
        if len(twins := np.flatnonzero(loose.duplicated())):
            pair = np.flatnonzero(loose == loose[twins[0]])[:2]
            places = " and ".join(self.place(int((codes == code).argmax())) for code in pair)
            self.doubts[name] = (
                f"In {self.path.name}, {places} spell {name} almost alike, and were read as two different ones "
                f"({counted(len(twins), 'such case')})."
            )
        return codes, np.asarray(distinct, dtype=object)

    def people(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """As `ids`, for people or their sessions: all those that a database wrote as NULL would count as one."""
        self.refuse(
            self.text(name).str.lower().isin(BLANKS[1:]),
            lambda at: f"{self.quote(name, at)} may stand for a missing value; give it another id, or delete the row",
        )
        return self.ids(name)

    def groups(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's group (NaN if empty) and the groups' names, in lower case so that 'Night' and 'night' are one."""
        spelt, spellings = pd.factorize(self.text(name))
        folded = np.array([fold(spelling).replace("_", " ") or None for spelling in spellings], dtype=object)
        merged, names = pd.factorize(folded, sort=True)
        codes = merged[spelt]
        self.refuse(codes >= MAX_GROUPS, lambda _: f"{name} has over {MAX_GROUPS:,} different values; merge some")
        return np.where(codes < 0, np.nan, codes), list(names)

    def choices(self, name: str, meanings: Mapping[str, float], *, blank: bool = False) -> np.ndarray:
        """The number that each cell's keyword stands for. With `blank`, a cell with no value is NaN."""
        known = dict.fromkeys(BLANKS if blank else (), np.nan) | {fold(word): v for word, v in meanings.items()}
        codes, distinct = pd.factorize(self.text(name))
        words = [f"{float(word):g}" if re.fullmatch(NUMBER, word) else fold(word) for word in distinct]
        self.refuse(
            np.array([word not in known for word in words])[codes],
            lambda at: f"{self.quote(name, at)} is not a known value; {hint(words[codes[at]], list(meanings))}",
        )
        return np.array([known[word] for word in words], dtype=float)[codes]

    def flags(self, name: str, *, blank: bool = False) -> np.ndarray:
        """1 for true or yes, and 0 for false or no."""
        return self.choices(name, FLAGS, blank=blank)

    def numbers(
        self, name: str, *, blank: bool = False, low: float = -LARGEST, high: float = LARGEST, whole: bool = False
    ) -> np.ndarray:
        """Finite numbers, written with a decimal point or a decimal comma. With `blank`, a cell with none is NaN."""
        if blank and name not in self.cells:
            return np.full(len(self), np.nan)
        text = self.text(name).str.replace("−", "-")
        if not text.str.contains(".", regex=False).any():
            self.refuse_thousands(name, ",")
            text = text.str.replace(",", ".")
        valid = text.str.fullmatch(NUMBER)
        self.refuse(
            ~(valid | text.str.lower().isin(BLANKS if blank else ())),
            lambda at: (
                f"{self.quote(name, at)} is not a finite number such as 1234.5; "
                f"correct it, or {'leave it empty' if blank else 'delete the row'}"
            ),
        )
        values = (
            text.where(valid, "nan")
            .astype("string[pyarrow]")
            .astype("float64[pyarrow]")
            .to_numpy(float, na_value=np.nan)
        )
        kind = "a whole number" if whole else "a number"
        span = f"of {low:g} or more" if high == LARGEST != -low else f"from {low:g} to {high:g}"
        bad = (values < low) | (values > high) | (whole & (values > np.floor(values)))
        self.refuse(bad, lambda at: f"{self.quote(name, at)} must be {kind} {span}")
        return values

    def refuse_thousands(self, name: str, mark: str) -> None:
        """Refuse a column in which every `mark`, a comma or a point, may stand before thousands."""
        text = self.text(name)
        marked = text.str.contains(mark, regex=False)
        if marked.any() and text.loc[marked].str.fullmatch(rf"[+−-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}").all():
            word = "comma" if mark == "," else "point"
            fix = "use a decimal point and no thousands separator" if mark == "," else "use no separator"
            self.refuse(
                marked, lambda at: f"the {word} in {self.quote(name, at)} may mark decimals or thousands; {fix}"
            )

    def require_unique(self, keys: Mapping[str, Any], fix: str = "keep one") -> None:
        """Refuse a row that repeats another's `keys`, which are arrays named after the columns they came from."""
        frame = pd.DataFrame({name: np.asarray(values) for name, values in keys.items()})

        def problem(at: int) -> str:
            first = int((frame == frame.iloc[at]).all(axis=1).to_numpy().argmax())
            return f"repeats {self.place(first)} ({', '.join(self.quote(name, at) for name in keys)}); {fix}"

        self.refuse(frame.duplicated(), problem)

    def per_group(self, name: str, values: np.ndarray, groups: np.ndarray, owner: str) -> np.ndarray:
        """The one value of column `name` in each group of rows, which may stand on any of them. NaN if on none."""
        given = np.flatnonzero(~np.isnan(values))[::-1]
        first = np.full(groups.max() + 1, -1)
        first[groups[given]] = given
        shared = np.where(first >= 0, values[first], np.nan)
        self.refuse(
            ~np.isnan(values) & (values != shared[groups]),
            lambda at: (
                f"{self.quote(name, at)} differs from {self.place(int(first[groups[at]]))}; give one per {owner}"
            ),
        )
        return shared

    def notes(self, optional: Sequence[str] = ()) -> list[str]:
        """Sentences on ids that may be typing slips, and on unread columns, which may be misspelt optional ones."""
        absent = [name for name in optional if name not in self.cells]
        hints = {heading: hint(heading, absent) for heading in self.unused}
        names = [f"{heading} ({near})" if near.endswith("?") else heading for heading, near in hints.items()]
        unread = [f"Columns of {self.path.name} that were not used: {listed(names)}."] if names else []
        return [*self.doubts.values(), *unread]
