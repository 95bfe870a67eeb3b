"""Linear probability models with cluster-robust errors."""

import numpy as np
from scipy import sparse
from statsmodels.regression.linear_model import OLS

from .means import Estimate, finite

_UNDEFINED = Estimate(*np.full(3, np.nan))


def crossed_effect(outcome: np.ndarray, predictors: np.ndarray, person: np.ndarray, item: np.ndarray) -> Estimate:
    """The last coefficient of `outcome ~ 1 + predictors`, with errors clustered by person and by item.

    The variance is that of Cameron, Gelbach and Miller (2011), with one degree of freedom fewer than the smaller number
    of clusters. The error is NaN if that variance is not positive, which can happen in small samples.
    """
    design = np.column_stack([np.ones(len(outcome)), finite(predictors)])
    groups = np.column_stack([np.unique(codes, return_inverse=True)[1] for codes in (person, item)])
    if (
        len(design) <= design.shape[1]
        or groups.max(axis=0).min() < 1
        or np.linalg.matrix_rank(design) < design.shape[1]
    ):
        return _UNDEFINED
    fit = OLS(finite(outcome), design).fit(cov_type="cluster", cov_kwds={"groups": groups})
    variance = fit.cov_params()[-1, -1]
    se = np.sqrt(variance) if variance > 1e-20 else np.nan
    return Estimate(fit.params[-1], np.asarray(se), groups.max(axis=0).min())


def within_slope(outcome: np.ndarray, predictor: np.ndarray, person: np.ndarray, category: np.ndarray) -> Estimate:
    """The slope on `predictor` with person and category fixed effects, and errors clustered by person.

    A few very active people can carry most of the slope, and then a t distribution on the number of people gives too
    many false alarms. So the degrees of freedom are one fewer than the effective number of clusters (Carter, Schnepel
    and Steigerwald 2017), which is the number of people when all weigh the same.
    """
    person, category = (np.unique(codes, return_inverse=True)[1] for codes in (person, category))
    if len(outcome) < 3:
        return _UNDEFINED
    both, absorbed = absorb(np.column_stack([finite(outcome), finite(predictor)]), person, category)
    y, x = both.T
    leverage = np.bincount(person, x**2)
    if np.count_nonzero(leverage > 1e-12) < 2 or len(y) <= absorbed + 1:
        return _UNDEFINED
    fit = OLS(y, x).fit(cov_type="cluster", cov_kwds={"groups": person})
    # Person effects are nested in the clusters, so only the categories cost degrees of freedom.
    se = fit.bse[0] * np.sqrt((len(y) - 1) / (len(y) - 1 - absorbed))
    clusters = leverage.sum() ** 2 / (leverage**2).sum()
    return Estimate(fit.params[0], np.asarray(se if se > 1e-12 else np.nan), clusters - 1)


def absorb(columns: np.ndarray, person: np.ndarray, category: np.ndarray) -> tuple[np.ndarray, int]:
    """What is left of each column after exact person and category effects, and how many category effects were free."""
    rows = np.arange(len(columns))
    people, categories = (sparse.csr_array((np.ones(len(rows)), (rows, codes))) for codes in (person, category))
    per_row = sparse.diags_array(1 / np.maximum(np.bincount(person), 1))

    def centred(values: np.ndarray) -> np.ndarray:
        return values - people @ (per_row @ (people.T @ values))

    crossed = people.T @ categories
    gram = np.diag(np.bincount(category)) - (crossed.T @ per_row @ crossed).toarray()
    scales, axes = np.linalg.eigh(gram)
    free = scales > 1e-11 * len(rows)
    effects = (axes[:, free] / scales[free]) @ (axes[:, free].T @ (categories.T @ centred(columns)))
    return centred(columns - categories @ effects), int(free.sum())
