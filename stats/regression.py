"""Linear probability and logistic models with cluster-robust errors."""

import numpy as np
from scipy import sparse, special

from .means import Estimate, finite

_UNDEFINED = Estimate(*np.full(3, np.nan))
_NEWTON_STEPS = 40


def crossed_effect(outcome: np.ndarray, predictors: np.ndarray, person: np.ndarray, item: np.ndarray) -> Estimate:
    """The last coefficient of `outcome ~ 1 + predictors`, with errors clustered by person and by item.

    The variance is that of Cameron, Gelbach and Miller (2011), with one degree of freedom fewer than the smaller number
    of clusters. The error is NaN if that variance is not positive, which can happen in small samples.
    """
    design = np.column_stack([np.ones(len(outcome)), finite(predictors)])
    rows, columns = design.shape
    person, item = _coded(person), _coded(item)
    df = min(person.max(initial=0), item.max(initial=0))
    gram = design.T @ design
    if rows <= columns or df < 1 or np.linalg.matrix_rank(gram) < columns:
        return _UNDEFINED
    inverse = np.linalg.inv(gram)
    coefficients = inverse @ (design.T @ finite(outcome))
    influence = (design @ inverse[-1]) * (outcome - design @ coefficients)
    both = _coded(person * (item.max() + 1) + item)
    variance = _clustered(influence, person) + _clustered(influence, item) - _clustered(influence, both)
    variance *= (rows - 1) / (rows - columns)
    return Estimate(coefficients[-1], np.asarray(np.sqrt(variance) if variance > 1e-20 else np.nan), np.asarray(df))


def within_slope(
    outcome: np.ndarray,
    predictor: np.ndarray,
    person: np.ndarray,
    category: np.ndarray,
    sitting: np.ndarray | None = None,
    controls: np.ndarray | None = None,
) -> Estimate:
    """The slope on `predictor` with category and person fixed effects, and errors clustered by person.

    With `sitting`, each of a person's sittings has its own effect. `controls` are columns of further predictors.

    A few very active people can carry most of the slope, and then a t distribution on the number of people gives too
    many false alarms. So the degrees of freedom are one fewer than the effective number of clusters (Carter, Schnepel
    and Steigerwald 2017), which is the number of people when all weigh the same.
    """
    if len(outcome) < 3:
        return _UNDEFINED
    person = _coded(person)
    unit = person if sitting is None else sitting
    both, absorbed = absorb(np.column_stack([finite(outcome), finite(predictor)]), unit, category)
    if controls is not None:
        both, rank = unexplained(both, absorb(controls, unit, category)[0])
        absorbed += rank
    y, x = both.T
    leverage = np.bincount(person, x**2)
    if np.count_nonzero(leverage > 1e-12) < 2 or len(y) <= absorbed + 1:
        return _UNDEFINED
    slope = np.sum(x * y) / leverage.sum()
    variance = _clustered(x * (y - slope * x) / leverage.sum(), person)
    # Person and sitting effects are nested in the clusters, so only categories and controls cost degrees of freedom.
    se = np.sqrt(variance * (len(y) - 1) / (len(y) - 1 - absorbed))
    return Estimate(slope, np.asarray(se if se > 1e-12 else np.nan), _effective_df(leverage))


def logistic_slope(outcome: np.ndarray, predictor: np.ndarray, person: np.ndarray, *controls: np.ndarray) -> Estimate:
    """The slope on `predictor` in a logistic model with an intercept, with the errors and df of `within_slope`.

    The error is NaN if the likelihood has no maximum, as when the predictors tell every outcome.
    """
    design = np.column_stack([np.ones(len(outcome)), *controls, predictor])
    design[:, 1:-1] -= design[:, 1:-1].mean(axis=0)
    weighted = np.empty_like(design)
    coefficients = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = special.expit(design @ coefficients)
        np.multiply(design, np.sqrt(chance * (1 - chance))[:, None], out=weighted)
        gradient = design.T @ (outcome - chance)
        step = _inverse(weighted.T @ weighted)[0] @ gradient
        if gradient @ step < 1e-10:
            break
        coefficients += step
    else:
        return _UNDEFINED
    others = weighted[:, :-1]
    inverse, rank = _inverse(others.T @ others)
    x = predictor - design[:, :-1] @ (inverse @ (others.T @ weighted[:, -1]))
    person = _coded(person)
    leverage = np.bincount(person, chance * (1 - chance) * x**2)
    if np.count_nonzero(leverage > 1e-6) < 2 or len(x) <= rank + 1:
        return _UNDEFINED
    variance = _clustered(x * (outcome - chance) / leverage.sum(), person) * (len(x) - 1) / (len(x) - 1 - rank)
    return Estimate(coefficients[-1], np.sqrt(variance), _effective_df(leverage))


def unexplained(columns: np.ndarray, predictors: np.ndarray) -> tuple[np.ndarray, int]:
    """The residuals of each column's regression on the predictors, and how many of those were independent."""
    inverse, rank = _inverse(predictors.T @ predictors)
    return columns - predictors @ (inverse @ (predictors.T @ columns)), rank


def band_means(outcome: np.ndarray, band: np.ndarray, unit: np.ndarray, category: np.ndarray) -> np.ndarray:
    """The mean outcome in each band (a code from 0), adjusted for unit and category fixed effects."""
    members = band[:, None] == np.arange(band.max() + 1)
    left, _ = absorb(np.column_stack([outcome, members]), unit, category)
    gram = left.T @ left
    effects = np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], rcond=1e-10)[0]
    return outcome.mean() + effects - effects[band].mean()


def absorb(columns: np.ndarray, unit: np.ndarray, category: np.ndarray) -> tuple[np.ndarray, int]:
    """What is left of each column after exact unit and category effects, and how many category effects were free."""
    unit, category = _coded(unit), _coded(category)
    sizes = np.bincount(unit)

    def centred(values: np.ndarray) -> np.ndarray:
        means = (_sums(values, unit) / sizes[:, None]).take(unit, axis=0)
        return np.subtract(values, means, out=means)

    crossed = sparse.csr_array((1 / np.sqrt(sizes[unit]), (unit, category)))
    gram = np.diag(np.bincount(category)) - (crossed.T @ crossed).toarray()
    scales, axes = np.linalg.eigh(gram)
    free = scales > 1e-11 * len(unit)
    effects = (axes[:, free] / scales[free]) @ (axes[:, free].T @ _sums(centred(columns), category))
    return centred(columns - effects.take(category, axis=0)), int(free.sum())


def _inverse(gram: np.ndarray) -> tuple[np.ndarray, int]:
    """A generalized inverse, and the rank. Columns are scaled alike first, so that their units do not decide it."""
    squares = np.diag(gram)
    sizes = np.sqrt(np.where(squares > 1e-14, squares, np.inf))  # a smaller column is only rounding error
    scales, axes = np.linalg.eigh(gram / np.outer(sizes, sizes))
    free = scales > 1e-10
    axes = axes[:, free] / sizes[:, None]
    return (axes / scales[free]) @ axes.T, int(free.sum())


def _effective_df(leverage: np.ndarray) -> np.ndarray:
    return leverage.sum() ** 2 / (leverage**2).sum() - 1


def _coded(names: np.ndarray) -> np.ndarray:
    return np.unique(names, return_inverse=True)[1]


def _sums(columns: np.ndarray, group: np.ndarray) -> np.ndarray:
    members = sparse.csc_array((np.ones(len(group)), group, np.arange(len(group) + 1)))
    return members @ columns


def _clustered(influence: np.ndarray, cluster: np.ndarray) -> float:
    """An estimate's variance, from how far each row moves it."""
    totals = np.bincount(cluster, influence)
    return float(np.sum(totals**2) * len(totals) / (len(totals) - 1))
