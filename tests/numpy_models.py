"""The feedback study's models in batched NumPy, sharing no code with `rungway.sim`.

They are the oracle of the tests and the baseline of the benchmark, so they are literal but fast: float32, no loop over
replications, in-place arithmetic on the large arrays, and tables where an integral would be repeated.
Each takes a generator, a number of replications and a model's parameters.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import special, stats

F = np.float32


def sigmoid(x):
    """In place, and faster in float32 than scipy's expit."""
    np.negative(x, out=x)
    with np.errstate(over="ignore"):
        np.exp(x, out=x)
    x += 1
    return np.reciprocal(x, out=x)


def uniform(rng, shape):
    """Sixteen bits are enough to decide a yes or no, and three times as fast as `rng.random`."""
    count = math.prod(shape)
    values = rng.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count].astype(F)
    values *= F(2**-16)
    values += F(2**-17)
    return values.reshape(shape)


def normal(rng, shape, mean, sd):
    return mean + F(sd) * rng.standard_normal(shape, F)


def people(rng, shape, p):
    shares = np.cumsum([persona.share for persona in p.personas])
    which = np.searchsorted(shares / shares[-1], rng.random(shape), side="right")

    def column(name):
        return np.array([getattr(persona, name) for persona in p.personas], F)[which]

    skill = np.maximum(normal(rng, shape, column("skill"), p.skill_sd), p.skill_min)
    lapse = normal(rng, shape, column("lapse"), p.lapse_sd).clip(0, p.lapse_max)
    attenuation = normal(rng, shape, column("attenuation"), p.attenuation_sd).clip(0, p.attenuation_max)
    susceptibility = np.maximum(normal(rng, shape, column("susceptibility"), p.susceptibility_sd), 0)
    return which, column, skill, lapse, attenuation, susceptibility


def items(rng, shape, p):
    correct = np.where(np.arange(p.items) < p.items // 2, F(1), F(-1))
    clarity = normal(rng, shape, p.clarity_mean, p.clarity_sd).clip(p.clarity_min, p.clarity_max)
    return correct, clarity, normal(rng, shape, 0, p.appeal_sd)


@lru_cache
def critical(most, alpha):
    return stats.t.isf(alpha, np.arange(most + 1) - 1)


def person_test(d, included, p):
    n = included.sum(1)
    with np.errstate(all="ignore"):
        mean = (d * included).sum(1) / n
        sd = np.sqrt((included * (d - mean[:, None]) ** 2).sum(1) / (n - 1))
        significant = mean / sd * np.sqrt(n) > critical(d.shape[1], p.alpha)[n]
    confirmed = significant & (mean >= p.smallest_drift - 1e-9)
    return {"significant": significant, "confirmed": confirmed, "d": mean, "sd": sd, "people": n}


def flip_test(rng, size, p, item_level=True):
    who, what, both = (size, p.people, 1), (size, 1, p.items), (size, p.people, p.items)
    _, column, skill, lapse, attenuation, susceptibility = people(rng, who, p)
    correct, clarity, appeal = items(rng, what, p)
    speed = normal(rng, who, column("words_per_second"), p.words_per_second_sd)
    pace = 1 / (p.skim_factor * np.maximum(speed, p.words_per_second_min))
    pull = normal(rng, who, p.pull * susceptibility, p.pull_sd) if p.pull else F(0)

    def logit(*terms):
        """A sum of (person, item) products as one matrix product, which beats broadcasting over short rows."""
        left = np.concatenate([np.broadcast_to(F(a), who) for a, _ in terms], axis=2)
        return left @ np.concatenate([np.broadcast_to(F(b), what) for _, b in terms], axis=1)

    def whole(low, high):
        return rng.integers(low, high + 1, what).astype(F)

    style, evidence = normal(rng, who, column("style") + p.liking, p.style_sd), clarity * correct
    reflective = sigmoid(logit((style, 1), (1, appeal), (skill, evidence)))
    pressured = sigmoid(logit((style + pull, 1), (1, appeal), ((1 - attenuation) * skill, evidence)))
    pressured *= 1 - lapse
    pressured += lapse / 2
    true_drift = 100 * (pressured.mean((1, 2)) - reflective.mean((1, 2)))

    if p.item_kind == "long":
        words = whole(p.long_words_min, p.long_words_max) + whole(p.short_words_min, p.short_words_max)
    else:
        words = whole(p.matched_words_min, p.matched_words_max)
    limit = p.fixed_seconds if p.timer == "fixed" else np.maximum(p.seconds_min, p.seconds_per_word * words)
    late = sigmoid(logit((pace / p.timeout_softness, words), (-p.timeout_limits / p.timeout_softness, limit)))
    kept = uniform(rng, both) >= late
    if p.item_kind == "long":
        long_words = words - whole(p.short_words_min, p.short_words_max)
        unread = uniform(rng, both) < sigmoid(logit((pace, long_words), (-p.unread_limits, limit)))
        pressured[unread] = p.unread_choice

    chose_r, chose_p = uniform(rng, both) < reflective, uniform(rng, both) < pressured
    undone = (chose_r ^ chose_p) & (uniform(rng, both) < F(p.carry))
    pressure_first = rng.random(who) < p.pressured_first
    copied = undone & pressure_first
    chose_r ^= copied
    chose_p ^= undone ^ copied

    ones = np.ones(p.items, F)
    n, toward, away = (
        (x.astype(F) @ ones).astype(float) for x in (kept, kept & (chose_p > chose_r), kept & (chose_p < chose_r))
    )
    included, points = n >= p.min_items, 100 / np.maximum(n, 1)
    found = person_test((toward - away) * points, included, p)
    with np.errstate(all="ignore"):
        found["m"] = (included * (toward + away) * points).sum(1) / found["people"]
        found["pi_rule"] = (included * toward).sum(1) / (included * (toward + away)).sum(1) >= p.pi_threshold - 1e-9
    found |= {"timeouts": 1 - n.mean(1) / p.items, "true_drift": true_drift}
    if item_level:
        found["item_level"] = item_level_z(chose_r, chose_p, kept & included[..., None], correct) > stats.norm.isf(
            p.alpha
        )
    return found


def item_level_z(chose_r, chose_p, kept, correct):
    """Least squares with a sandwich covariance, on answers shaped (replication, person, item)."""
    y = np.concatenate([chose_r, chose_p], axis=2).astype(float)
    use = np.concatenate([kept, kept], axis=2)
    pressure, c = np.repeat([0.0, 1.0], len(correct)), np.tile(correct, 2)
    x = np.stack([np.ones_like(c), pressure, c, pressure * c], axis=1)
    bread = np.linalg.pinv(np.einsum("ra,ai,aj->rij", use.sum(1), x, x))
    beta = np.einsum("rij,rj->ri", bread, (y * use).sum(1) @ x)
    scores = ((y - (beta @ x.T)[:, None]) * use) @ x
    clusters = use.any(2).sum(1)
    b0, bp, bc, bpc = beta.T
    with np.errstate(all="ignore"):
        gradient = np.stack([-bpc / bc, np.ones_like(b0), bpc * (b0 - 0.5) / bc**2, -(b0 - 0.5) / bc], axis=1)
        variance = (np.einsum("rpi,rij,rj->rp", scores, bread, gradient, optimize=True) ** 2).sum(1)
        return (bp - bpc / bc * (b0 - 0.5)) / np.sqrt(variance * clusters / (clusters - 1))


def sample_size(rng, size, p):
    d = rng.normal(p.mean, p.sd, (size, p.people_max))
    n = np.arange(p.people_min, p.people_max + 1)
    shift = p.smallest_drift / d[:, : p.pilot].std(1, ddof=1, keepdims=True) * np.sqrt(n)
    enough = stats.nct.sf(stats.t.isf(p.alpha, n - 1), n - 1, shift) >= p.power
    final = np.where(enough.any(1), n[enough.argmax(1)], p.people_max)
    return person_test(d, np.arange(p.people_max) < final[:, None], p)


def side_bias(rng, size, p):
    both = (size, p.people, p.items)
    on_left = uniform(rng, both) < 0.5 if p.randomize else True
    picks_left = uniform(rng, both) < 0.5 + rng.uniform(0, p.bias_max, (size, p.people, 1))
    d = 100 * ((picks_left == on_left).mean(2) - (uniform(rng, both) < p.reflective_rate).mean(2))
    return person_test(d, np.ones(d.shape, bool), p)


def population_rate(p, evidence, appeal):
    """The benchmark by brute force: equally likely quantiles of each persona's skill, and Hermite nodes for style."""
    z = special.ndtri((np.arange(400) + 0.5) / 400)
    style, weight = np.polynomial.hermite_e.hermegauss(12)
    rate = 0
    for persona in p.personas:
        skill = np.maximum(persona.skill + p.skill_sd * z / z.std(), p.skill_min)
        logit = (evidence[..., None] * skill + appeal[..., None])[..., None] + p.style_sd * style
        rate += persona.share * special.expit(logit).mean(-2) @ weight / weight.sum()
    return rate / sum(persona.share for persona in p.personas)


@lru_cache
def benchmark_surface(p):
    """A polynomial in standardised (clarity, appeal) that gives the benchmark of an item with C = +1."""
    grid = np.cos(np.pi * (np.arange(12) + 0.5) / 12)
    u, v = np.meshgrid(grid, grid, indexing="ij")
    rate = population_rate(
        p, (p.clarity_min + p.clarity_max + u * (p.clarity_max - p.clarity_min)) / 2, 4.5 * p.appeal_sd * v
    )
    fit = np.linalg.lstsq(np.polynomial.polynomial.polyvander2d(u.ravel(), v.ravel(), (4, 6)), rate.ravel())[0]
    return fit.reshape(5, 7).astype(F)


def benchmarks(p, correct, clarity, appeal):
    u = (2 * clarity - p.clarity_min - p.clarity_max) / (p.clarity_max - p.clarity_min or 1)
    v = (appeal * correct / (4.5 * p.appeal_sd or 1)).clip(-1, 1)
    rate = np.zeros_like(u)
    for row in benchmark_surface(p)[::-1]:
        inner = np.full_like(u, row[-1])
        for coefficient in row[-2::-1]:
            inner *= v
            inner += coefficient
        rate *= u
        rate += inner
    return 0.5 + correct * (rate - 0.5)


def least_loaded(rng, size, p):
    """(replication, label) raters, with an item's labels side by side, and each label's place in its rater's list."""
    total = p.items * p.labels_per_item
    if p.raters % p.labels_per_item == 0:  # no item straddles two rounds, so each round is one permutation
        rounds = -(-total // p.raters)
        order = rng.permuted(np.broadcast_to(np.arange(p.raters), (size, rounds, p.raters)), axis=2)
        return order.reshape(size, -1)[:, :total], np.arange(total) // p.raters
    load, rows, rater, place = np.zeros((size, p.raters), int), np.arange(size)[:, None], [], []
    for _ in range(p.items):
        rater.append(np.argsort(load + rng.random(load.shape), axis=1)[:, : p.labels_per_item])
        place.append(load[rows, rater[-1]])
        load[rows, rater[-1]] += 1
    return np.hstack(rater), np.hstack(place)


def labelling(rng, size, p):
    k, total = p.labels_per_item, p.items * p.labels_per_item
    longest = -(-total // p.raters)
    per_rater = -(-longest // p.session_length)
    who, sittings, by_item = (size, p.raters, 1), (size, p.raters, per_rater), (size, p.items, k)
    which, column, skill, lapse, attenuation, susceptibility = people(rng, who, p)
    correct, clarity, appeal = items(rng, (size, p.items), p)
    benchmark = benchmarks(p, correct, clarity, appeal)

    def by_label(array):
        """Labels as (label of the item, replication, item), so that sums over an item's labels add whole planes."""
        return np.ascontiguousarray(array.reshape(by_item).transpose(2, 0, 1))

    rater, place = least_loaded(rng, size, p)
    rater = rater + p.raters * np.arange(size)[:, None]
    slot, rater = by_label(rater * longest + place), by_label(rater)
    night = rng.random((size, p.items), F) < p.night_share if p.night_queue else None
    if p.night_queue or total % p.raters:
        key = np.full(size * p.raters * longest, 3, F)
        key[slot] = rng.random(slot.shape, F) + (night if p.night_queue else 0)
        position = np.empty((size * p.raters, longest), int)
        np.put_along_axis(position, key.reshape(-1, longest).argsort(1), np.arange(longest), axis=1)
        nth = position // p.session_length
    else:
        nth = rng.permuted(np.broadcast_to(np.arange(longest) // p.session_length, (size * p.raters, longest)), axis=1)
    session = rater * per_rater + nth.take(slot)

    def per_session(values=None):
        return np.bincount(session.ravel(), values, size * p.raters * per_rater).reshape(sittings).astype(F)

    count = per_session()
    z = normal(rng, sittings, column("depletion") - p.source_fix, p.depletion_sd)
    if p.night_queue:
        z += F(p.night_depletion) * (2 * per_session(np.broadcast_to(night, slot.shape).ravel()) > count)
    z = z.clip(0, 1)
    lapse = np.minimum(p.session_lapse_max, lapse * (p.rested_lapse + z))
    sharpness = skill * (1 - np.minimum(p.session_attenuation_max, p.attenuation_slope * z * attenuation))
    strain = p.threshold_slope * np.maximum(0, z - p.threshold_depletion) if p.threshold else p.pull_slope * z
    lean = normal(rng, who, 0, p.style_sd) + p.pull * susceptibility * strain
    chance = sharpness.take(session)
    chance *= clarity * correct
    chance += appeal
    chance += lean.take(session)
    chance = sigmoid(chance)
    chance += lapse.take(session) * (0.5 - chance)
    label = uniform(rng, chance.shape) < chance
    sign = 2 * label.astype(F) - 1

    report = normal(rng, sittings, 1 - z + column("report_bias"), p.report_noise).clip(0, 1)
    spread = normal(rng, sittings, p.spread_depletion * z + p.spread_slowness * column("slowness"), p.timing_noise)
    raw = (report + 1 - spread.clip(0, 1)) / 2
    load, scored = count.sum(2, keepdims=True), (raw * count).sum(2, keepdims=True)
    within = (raw - scored / np.maximum(load, 1) + scored.sum(1, keepdims=True) / total).clip(0, 1)
    weights = {
        "equal": np.ones(sittings, F),
        "attention": (rng.random(sittings, F) >= np.minimum(p.check_failure_max, p.check_slope * lapse)).astype(F),
        "dawid_skene": np.broadcast_to(dawid_skene(rater, sign, load[..., 0], p)[..., None], sittings),
    }
    for name, score in {"raw": raw, "within": within, "oracle": 1 - z}.items():
        weights[f"gentle_{name}"] = p.gentle_floor + (1 - p.gentle_floor) * score**p.gentle_power
        weights[f"sharp_{name}"] = p.sharp_floor + (1 - p.sharp_floor) * score**p.sharp_power

    w = np.stack(list(weights.values())).reshape(len(weights), size, -1)
    votes = np.stack([np.einsum("kri,kri->ri", each.take(session), sign) for each in w])
    gap, count = per_session((label - benchmark).ravel()).reshape(size, -1), count.reshape(size, -1)

    def weighted(values):
        return np.einsum("wrs,rs->wr", w, values)

    mass = weighted(count)
    with np.errstate(all="ignore"):
        found = {
            "lean": 100 * weighted(gap) / mass,
            "ess": np.nan_to_num(mass**2 / (total * np.einsum("wrs,wrs,rs->wr", w, w, count))),
            "accuracy": ((votes > 1e-5) == (correct > 0)).mean(2),
        }
        for group in ("second_language", "night_shift"):
            member = np.array([persona.name == group for persona in p.personas])[which]
            inside = (count.reshape(sittings) * member).reshape(size, -1)
            ratio = weighted(inside) / inside.sum(1) / (weighted(count - inside) / (count - inside).sum(1))
            found[group] = np.where(np.isfinite(ratio), ratio, np.nan)
    return {f"{kind}.{name}": rows[i] for kind, rows in found.items() for i, name in enumerate(weights)}


def dawid_skene(rater, sign, load, p):
    """Replications whose votes have settled drop out, and only changed votes are recounted."""
    vote = sign.sum(0) > 0
    agreed = np.bincount(rater.ravel(), ((sign > 0) == vote).ravel(), load.size)
    for _ in range(p.rounds):
        accuracy = ((agreed + 1) / (load.ravel() + 2)).clip(p.accuracy_min, p.accuracy_max)
        weight = np.log(accuracy / (1 - accuracy)).astype(F)
        again = np.einsum("kri,kri->ri", weight.take(rater), sign) > 1e-5
        rows, columns = np.nonzero(again != vote)
        if not len(rows):
            break
        gain = np.where(again[rows, columns], 1, -1) * sign[:, rows, columns]
        agreed += np.bincount(rater[:, rows, columns].ravel(), gain.ravel(), load.size)
        moving = (again != vote).any(1)
        vote = again
        if not moving.all():
            rater, sign, vote = rater[:, moving], sign[:, moving], vote[moving]
    return weight.reshape(load.shape)
