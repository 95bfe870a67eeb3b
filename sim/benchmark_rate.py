"""Quadrature for an item's benchmark: its reflective rate over the skills and styles of the whole population."""

from functools import lru_cache

import numpy as np
from scipy import linalg, special

from .parameters import Population

TOLERANCE = 5e-5  # on the worst item; the errors of items with C = +1 and -1 then cancel
MOST_NODES = 48
Rule = tuple[np.ndarray, np.ndarray]
Mixture = tuple[tuple[float, float], ...]


def benchmark_rules(p: Population) -> tuple[np.ndarray, np.ndarray]:
    """The smallest Gauss rules for skill and for style that reach the tolerance, each as [node, (value, weight)]."""
    mixture = tuple((persona.skill, persona.share) for persona in p.personas)
    return _rules((mixture, p.skill_sd, p.skill_min), p.style_sd, (p.clarity_min, p.clarity_max), p.appeal_sd)


@lru_cache(maxsize=16)
def _rules(
    skill: tuple[Mixture, float, float], style_sd: float, clarity: tuple[float, float], appeal_sd: float
) -> Rule:
    evidence = np.linspace(*clarity, 7)[:, None, None, None]
    appeal = np.linspace(-3, 3, 7)[:, None, None] * appeal_sd

    def rates(skill: Rule, style: Rule) -> np.ndarray:
        return special.expit(evidence * skill[0][:, None] + appeal + style[0]) @ style[1] @ skill[1]

    def smallest(rules: list[Rule], found: list[np.ndarray]) -> np.ndarray:
        errors = [np.abs(rate - found[-1]).max() for rate in found]
        return np.stack(rules[next(i for i, error in enumerate(errors) if error < TOLERANCE / 2)], axis=1)

    skills = _gauss_rules(*_clipped_normals(*skill))
    styles = _gauss_rules(*_clipped_normals(((0.0, 1.0),), style_sd, -np.inf))
    return (
        smallest(skills, [rates(rule, styles[-1]) for rule in skills]),
        smallest(styles, [rates(skills[-1], rule) for rule in styles]),
    )


def _clipped_normals(parts: Mixture, sd: float, floor: float) -> Rule:
    """A mixture of (mean, share) normals, clipped from below, as many points and their masses."""
    nodes, weights = np.polynomial.legendre.leggauss(128)
    points, masses = [], []
    for mean, share in parts:
        low = np.clip((floor - mean) / sd, -8, 8) if sd else -8.0
        z = low + (8 - low) * (nodes + 1) / 2
        points += [np.maximum(mean + sd * np.append(z, low), floor)]
        masses += [
            share * np.append((8 - low) / 2 * weights * np.exp(-z * z / 2) / np.sqrt(2 * np.pi), special.ndtr(low))
        ]
    return np.concatenate(points), np.concatenate(masses) / np.sum(masses)


def _gauss_rules(points: np.ndarray, masses: np.ndarray) -> list[Rule]:
    """The Gauss rules of 1, 2, 3… nodes for a distribution, by Lanczos iteration (Golub and Welsch, 1969)."""
    basis, diagonal, beside, rules = np.sqrt(masses)[None], [], [], []
    for count in range(1, MOST_NODES + 1):
        following = points * basis[-1]
        diagonal.append(following @ basis[-1])
        if count <= 8 or count % 4 == 0:
            rules.append(_rule(diagonal, beside))
        for _ in range(2):
            following -= basis @ following @ basis
        if (norm := np.linalg.norm(following)) < 1e-9:  # the distribution has only this many points
            return [*rules, _rule(diagonal, beside)]
        beside.append(norm)
        basis = np.vstack([basis, following / norm])
    return rules


def _rule(diagonal: list[float], beside: list[float]) -> Rule:
    nodes, vectors = linalg.eigh_tridiagonal(np.array(diagonal), np.array(beside))
    return nodes, vectors[0] ** 2
