"""Which groups' means may be published without giving away that of a few people."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

_ZERO = 1e-6  # of an eigenvalue of a matrix of counts


def publishable(
    wanted: Sequence[np.ndarray], earlier: Sequence[np.ndarray], person: np.ndarray, fewest: int
) -> list[np.ndarray]:
    """For each `wanted` grouping, whether each of its groups may be shown.

    A grouping gives each row's group as a code from 0, or -1 for none. The mean of all rows is known already, as is
    that of each group of an `earlier` grouping that has the `fewest` people both in it and outside it.

    Groups are taken from the largest down. One is withheld if it is small, or if it would let any sum or difference of
    known groups yield a mean over small groups, or over the few people in whom two groupings nearly match.
    """
    distinct = pd.DataFrame(np.column_stack([*wanted, *earlier, np.zeros_like(person), person])).drop_duplicates()
    *groupings, person = distinct.to_numpy().T
    parts = list(map(_members, groupings))
    members = sparse.csc_array(sparse.hstack(parts))
    owner = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    shared = (members.T @ members).toarray()
    by_person = sparse.coo_array(members.T @ _members(person))
    people = np.bincount(by_person.row, minlength=len(owner))
    wholly_inside = np.bincount(by_person.row, by_person.data == np.bincount(person)[by_person.col], len(owner))
    is_wanted = owner < len(wanted)
    known = ~is_wanted & (people >= fewest) & (people[-1] - wholly_inside >= fewest)
    known[-1] = True
    # The inner products of the groups' indicators, less all that the known groups give away.
    left = shared - shared[:, known] @ np.linalg.pinv(shared[np.ix_(known, known)], 1e-12, True) @ shared[known]

    def rank(*sums: np.ndarray) -> int:
        """Each row of the `sums` has a weight for each group."""
        weights = np.vstack(sums)
        return int(np.sum(np.linalg.eigvalsh(weights @ left @ weights.T) > _ZERO))

    alone = np.eye(len(owner))
    secrets = list(alone[(people > 0) & (people < fewest)])
    for first, second in combinations(range(len(parts) - 1), 2):
        if first < len(wanted):
            for weights in _matches(groupings[first], groupings[second], person, fewest):
                difference = np.zeros(len(owner))
                difference[(owner == first) | (owner == second)] = weights
                if 0 < len(np.unique(person[members @ difference != 0])) < fewest:
                    secrets.append(difference)
    secret = np.reshape(secrets, (-1, len(owner)))
    secret_rank = rank(secret)
    shown = np.zeros(len(owner), bool)
    for group in np.lexsort((-np.diag(shared), -people)):
        if is_wanted[group] and people[group] >= fewest:
            shown[group] = True
            shown[group] = rank(alone[shown], secret) == rank(alone[shown]) + secret_rank
    return [shown[owner == number] for number in range(len(wanted))]


def _matches(first: np.ndarray, second: np.ndarray, person: np.ndarray, fewest: int) -> Iterator[np.ndarray]:
    """Sums of the first grouping's groups less sums of the second's, in which every overlap of many people cancels."""
    signs = np.repeat([1, -1], [first.max(initial=0) + 1, second.max(initial=0) + 1])
    overlaps = pd.DataFrame({"first": first, "second": second, "person": person}).query("first >= 0 and second >= 0")
    people = overlaps.drop_duplicates().groupby(["first", "second"], as_index=False).size()
    large = people.loc[people["size"] >= fewest]
    links = np.zeros((len(signs), len(signs)), bool)
    links[large["first"], large["second"] + np.sum(signs > 0)] = True
    _, component = csgraph.connected_components(links, directed=False)
    for number in np.unique(component[large["first"]]):
        yield signs * (component == number)


def _members(codes: np.ndarray) -> sparse.csc_array:
    """1 where a row is in a group."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csc_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), codes.max(initial=0) + 1))
