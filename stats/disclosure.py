"""Which groups' means may be published without giving away that of a few people."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

_ZERO = 1e-6  # of an eigenvalue of a matrix of counts


def publishable(
    wanted: Sequence[np.ndarray], earlier: Sequence[np.ndarray], person: np.ndarray, fewest: int
) -> list[np.ndarray]:
    """For each `wanted` grouping, whether each of its groups may be shown.

    A grouping gives each row's group as a code from 0, or -1 for none. The mean of all rows is known already, as is
    that of each group of an `earlier` grouping that has the `fewest` people both in it and outside it.

    Groups are taken from the largest down. One is withheld if it is small; if it would let any sum or difference of
    known groups yield a mean over small groups alone; or if it is a known group but for the rows of a few people.
    """
    parts = [_members(codes) for codes in [*wanted, *earlier, np.zeros(len(person), int)]]
    members = sparse.csc_array(sparse.hstack(parts))
    ends = np.cumsum([part.shape[1] for part in parts[: len(wanted)]])
    shared = (members.T @ members).toarray()
    rows = np.diag(shared)
    by_person = sparse.coo_array(members.T @ _members(person))
    people = np.bincount(by_person.row, minlength=len(rows))
    wholly_inside = np.bincount(by_person.row, by_person.data == np.bincount(person)[by_person.col], len(rows))
    is_wanted = np.arange(len(rows)) < ends[-1]
    known = ~is_wanted & (people >= fewest) & (people[-1] - wholly_inside >= fewest)
    known[-1] = True
    small = (people > 0) & (people < fewest)
    # The inner products of the groups' indicators, less all that the known groups give away.
    left = shared - shared[:, known] @ np.linalg.pinv(shared[np.ix_(known, known)], 1e-12, True) @ shared[known]

    def rank(groups: np.ndarray) -> int:
        return int(np.sum(np.linalg.eigvalsh(left[np.ix_(groups, groups)]) > _ZERO))

    def differs_by_a_few(group: int, others: np.ndarray) -> bool:
        nested = (shared[group] == np.minimum(rows, rows[group])) & (rows != rows[group])
        for other in np.flatnonzero(others & nested & (np.abs(people - people[group]) < fewest)):
            between = members[:, [group, other]].sum(axis=1) == 1
            if np.count_nonzero(np.bincount(person[between])) < fewest:
                return True
        return False

    secret = rank(small)
    shown = np.zeros(len(rows), bool)
    for group in np.lexsort((-rows, -people)):
        if is_wanted[group] and people[group] >= fewest and not differs_by_a_few(group, known | shown):
            shown[group] = True
            shown[group] = rank(shown | small) == rank(shown) + secret
    return np.split(shown[: ends[-1]], ends[:-1])


def _members(codes: np.ndarray) -> sparse.csc_array:
    """1 where a row is in a group."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csc_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), codes.max(initial=0) + 1))
