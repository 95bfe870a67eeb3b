"""Random numbers inside a kernel: one SFC64 generator, the same as NumPy's, in each lane."""

import math

import numpy as np

from .compiling import step
from .lanes import WIDTH, Lanes, lanes, load, store
from .simd_math import LOG2_E, circle, log2


def padded(count: int) -> int:
    """The next whole number of lanes."""
    return -(-count // WIDTH) * WIDTH


def grouped(seeds: np.ndarray) -> np.ndarray:
    """Generator states [group, word, lane] for kernels that run one replication in each lane."""
    states = np.zeros((padded(len(seeds)), 4), np.uint64)
    states[: len(seeds)] = seeds
    return states.reshape(-1, WIDTH, 4).transpose(0, 2, 1).copy()


@step
def seed_lanes(state: np.ndarray, seed: np.ndarray) -> None:
    """Give one replication a generator in every lane, by SplitMix64's mixing of its seed."""
    for word in range(4):
        for lane in range(WIDTH):
            x = seed[word] + np.uint64(lane + 1) * np.uint64(0x9E3779B97F4A7C15)
            x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            state[word, lane] = x ^ (x >> np.uint64(31))


@step
def raw(state: np.ndarray) -> Lanes:
    """64 random bits in each lane."""
    a, b, c, counter = load(state, 0), load(state, 1), load(state, 2), load(state, 3)
    bits = a + b + counter
    store(state, 0, b ^ (b >> 11))
    store(state, 1, c + (c << 3))
    store(state, 2, ((c << 24) | (c >> 40)) + bits)
    store(state, 3, counter + 1)
    return bits


@step
def uniforms(state: np.ndarray) -> tuple[Lanes, Lanes]:
    """Two float32 draws from [0, 1)."""
    bits = raw(state)
    high, low = lanes(bits >> 32, np.int32) >> 8, lanes(bits, np.int32) >> 8
    return lanes(high, np.float32) * 2.0**-24, lanes(low, np.float32) * 2.0**-24


@step
def fill_uniform(state: np.ndarray, out: np.ndarray) -> None:
    """Fill an even number of rows of lanes."""
    for row in range(0, len(out), 2):
        first, second = uniforms(state)
        store(out, row, first)
        store(out, row + 1, second)


@step
def normals(state: np.ndarray) -> tuple[Lanes, Lanes]:
    """Two standard normal draws, by Box and Muller's method. The tails reach 6.6."""
    bits = raw(state)
    tail = (lanes(lanes(bits >> 33, np.int32), np.float32) + 0.5) * 2.0**-31
    radius = math.sqrt(log2(tail) * (-2 / LOG2_E))
    cosine, sine = circle(lanes(lanes(bits, np.int32), np.float32) * 2.0**-32)
    return radius * cosine, radius * sine


@step
def below(bits: Lanes, bound: Lanes) -> Lanes:
    """Random bits as a whole number from 0 up to, but not including, a bound."""
    return lanes(((bits >> 32) * lanes(bound, np.uint64)) >> 32, np.int32)


@step
def whole_number(uniform: Lanes, lowest: int, highest: int) -> Lanes:
    """A uniform draw as one of the whole numbers in a range, ends included."""
    return lanes(lanes(uniform * (highest - lowest + 1), np.int32) + lowest, np.float32)
