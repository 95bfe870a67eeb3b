"""A mean change, adjusted for changes in other things."""

import numpy as np
from numpy.typing import ArrayLike

from .means import TIE, Estimate, finite


def adjusted_mean(values: ArrayLike, covariates: ArrayLike) -> Estimate:
    """The OLS intercept of `values` on `covariates` (row, covariate): the mean where every covariate is 0.

    A covariate that adds nothing, such as one that is 0 throughout, costs no degree of freedom. The result is NaN if
    the covariates can stand in for the intercept, or leave no degree of freedom.
    """
    y, x = finite(values), finite(covariates)
    size = np.abs(x).max(axis=0, initial=0)
    x = x / np.where(size > 0, size, 1)
    # By Frisch, Waugh and Lovell, the intercept is the slope between what the covariates leave of y and of 1.
    both = np.column_stack([y, np.ones(len(y))])
    fit, _, rank, _ = np.linalg.lstsq(x, both, rcond=1e-9)
    outcome, constant = (both - x @ fit).T
    df, weight = len(y) - rank - 1, constant @ constant
    if df < 1 or weight <= TIE * len(y):
        return Estimate(*np.full(3, np.nan))
    mean = outcome @ constant / weight
    se = np.linalg.norm(outcome - mean * constant) / np.sqrt(df * weight)
    mean, se = (np.where(abs(value) <= TIE * np.abs(y).max(), 0.0, value) for value in (mean, se))
    return Estimate(mean, se, np.asarray(float(df)))
