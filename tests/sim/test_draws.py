import numpy as np
import pytest
from numba import njit
from scipy import special, stats

from rungway.sim import draws, simd_math
from rungway.sim.lanes import WIDTH, lanes, load, store
from rungway.sim.streams import block_seeds, generators, stream_key


@njit
def sample(state, bits, uniform, normal, whole):
    for row in range(len(bits)):
        store(bits, row, draws.raw(state))
    draws.fill_uniform(state, uniform)
    for row in range(0, len(normal), 2):
        first, second = draws.normals(state)
        store(normal, row, first)
        store(normal, row + 1, second)
    for row in range(len(whole)):
        store(whole, row, draws.below(draws.raw(state), lanes(7, np.int32)))


@njit
def evaluate(x, out):
    for at in range(0, len(x), WIDTH):
        store(out, (0, at), simd_math.logistic2(load(x, at)))
        store(out, (1, at), simd_math.log2(load(x, at)))
        cosine, sine = simd_math.circle(load(x, at))
        store(out, (2, at), cosine)
        store(out, (3, at), sine)


@pytest.fixture(scope="module")
def drawn():
    seeds = block_seeds(1, 0, WIDTH)
    arrays = [np.empty((200_000, WIDTH), dtype) for dtype in (np.uint64, np.float32, np.float32, np.int32)]
    sample(draws.grouped(seeds)[0], *arrays)
    return seeds, *arrays


def test_each_lane_is_numpys_sfc64(drawn):
    seeds, bits, *_ = drawn
    for seed, column in zip(seeds, bits.T, strict=True):
        reference = np.random.SFC64()
        reference.state = reference.state | {"state": {"state": seed}}
        assert (reference.random_raw(len(column)) == column).all()


def test_draws_have_their_distributions_and_are_independent(drawn):
    *_, uniform, normal, whole = drawn
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 0.001
    assert stats.kstest(normal.ravel(), "norm").pvalue > 0.001
    assert stats.binomtest(int((abs(normal) > 4).sum()), normal.size, 2 * special.ndtr(-4)).pvalue > 0.001
    assert stats.chisquare(np.bincount(whole.ravel(), minlength=7)).pvalue > 0.001
    for pairs in (uniform.reshape(-1, 2 * WIDTH), normal.reshape(-1, 2 * WIDTH), normal.reshape(-1, 2 * WIDTH) ** 2):
        assert abs(np.corrcoef(pairs.T) - np.eye(2 * WIDTH)).max() < 5 / np.sqrt(len(pairs))


def values_at(x):
    x = x.astype(np.float32)
    evaluate(x, out := np.empty((4, len(x)), np.float32))
    return x.astype(float), out


def test_the_curves_are_good_to_a_few_parts_in_a_million():
    x, out = values_at(np.concatenate([np.linspace(-40, 40, 80_000), [-1e30, -1e4, -130, -99, 99, 130, 1e4, 1e30]]))
    assert abs(out[0] - special.expit(-x * np.log(2))).max() < 2e-6
    assert (out[0] > 0).all()
    x, out = values_at(np.geomspace(1e-10, 1e6, 80_000))
    assert out[1] == pytest.approx(np.log2(x), rel=1e-6, abs=1e-7)
    x, out = values_at(np.linspace(-0.5, 0.5, 80_000))
    assert abs(out[2] + 1j * out[3] - np.exp(2j * np.pi * x)).max() < 1e-5


def test_a_blocks_stream_depends_on_its_number_alone():
    assert (block_seeds(5, 0, 100)[37:60] == block_seeds(5, 37, 60)).all()
    assert len(np.unique(np.concatenate([block_seeds(5, 0, 100), block_seeds(6, 0, 100)]))) == 800

    def draw(rng):
        return rng.random(), rng.spawn(2)[1].random()

    assert [draw(rng) for rng in generators(5, 0, 10)][7:] == [draw(rng) for rng in generators(5, 7, 10)]
    assert len({value for rng in generators(5, 0, 10) for value in draw(rng)}) == 20


def test_the_key_follows_the_seed_and_the_parameters_but_not_their_order():
    assert stream_key(1, {"a": 1, "b": 2}) == stream_key(1, {"b": 2, "a": 1})
    assert len({stream_key(1, {"a": 1}), stream_key(2, {"a": 1}), stream_key(1, {"a": 2})}) == 3
