"""`flip-test`: people answer the same items under pressure and on reflection. One replication runs in each lane."""

import numpy as np
from scipy import special

from .compiling import kernel, record, step
from .draws import fill_uniform, grouped, normals, uniforms, whole_number
from .feedback import FLIP_MEASURES, FlipTest
from .flip_analysis import AWAY, BOTH, KEPT, TOWARD, analyse
from .flip_verdicts import answer_verdicts, by_group
from .lanes import WIDTH, Lanes, fma, lanes, load, store, where
from .person_test import critical_values, named
from .population import READING, STYLE, draw_item, draw_traits, persona_table, pick_persona, trait
from .simd_math import LOG2_E, logistic2

# Each pair is the slope and the intercept of a logit. People and items are both in the units of `logistic2`.
EVIDENCE, APPEAL, WORDS, TIME_ALLOWED, LONG_WORDS, READING_ALLOWED = range(6)
SKILL, LIKING, WEAKENED, PULLED, PACE, LAPSE, COPIES_PRESSURED = range(7)
REFLECTIVE, PRESSURED, IN_TIME, UNREAD = range(4)


def simulate(p: FlipTest, seeds: np.ndarray, counts: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """One value of each measure for each seed. `counts`, if given, receives the last group's answers."""
    answers = np.empty((p.people, 2, 4, WIDTH), np.float32) if counts is None else counts
    if p.verdicts:
        return by_group(
            seeds, lambda group: _run(p, group, answers), lambda lane: answer_verdicts(p, answers[..., lane])
        )
    return _run(p, seeds, answers)


def _run(p: FlipTest, seeds: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    states = grouped(seeds)
    out = np.empty((len(FLIP_MEASURES), len(states) * WIDTH))
    critical = critical_values(p.people, p.alpha)
    _replicate(record(p), persona_table(p), critical, -special.ndtri(p.alpha), states, counts, out)
    return named(FLIP_MEASURES, out, len(seeds))


@kernel
def _replicate(
    p: FlipTest,
    personas: np.ndarray,
    critical: np.ndarray,
    critical_z: float,
    states: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    items = np.empty((p.items, 6, WIDTH), np.float32)
    people = np.empty((p.people, 7, WIDTH), np.float32)
    chances = np.empty((p.items, 4, WIDTH), np.float32)
    luck = np.empty((p.items + p.items % 2, WIDTH), np.float32)
    drift, included = np.empty((p.people, WIDTH)), np.empty((p.people, WIDTH))
    for group in range(len(states)):
        state = states[group]
        _draw_items(p, state, items)
        _draw_people(p, personas, state, people)
        true_drift = lanes(0, np.float64)
        for person in range(p.people):
            true_drift += lanes(_chances(p, people[person], items, chances), np.float64)
            fill_uniform(state, luck)
            _count(p, load(people, (person, COPIES_PRESSURED)), chances, luck, counts[person])
        analyse(p, counts, critical, critical_z, drift, included, out, group * WIDTH)
        store(out, (len(FLIP_MEASURES) - 1, group * WIDTH), true_drift * 100.0 / (p.people * p.items))


@step
def _draw_items(p: FlipTest, state: np.ndarray, items: np.ndarray) -> None:
    """Items are exchangeable, so the first half can be those with C = +1."""
    for item in range(p.items):
        clarity, appeal = draw_item(p, state)
        store(items, (item, APPEAL), appeal * -LOG2_E)
        store(items, (item, EVIDENCE), clarity * (-LOG2_E if item < p.items // 2 else LOG2_E))
        first, second = uniforms(state)
        if p.long_items:
            words = whole_number(first, p.long_words_min, p.long_words_max)
            words += whole_number(second, p.short_words_min, p.short_words_max)
            long_words = words - whole_number(uniforms(state)[0], p.short_words_min, p.short_words_max)
            store(items, (item, LONG_WORDS), long_words * -LOG2_E)
        else:
            words = whole_number(first, p.matched_words_min, p.matched_words_max)
        limit = lanes(p.fixed_seconds, np.float32) if p.fixed_timer else max(words * p.seconds_per_word, p.seconds_min)
        store(items, (item, WORDS), words * (LOG2_E / p.timeout_softness))
        store(items, (item, TIME_ALLOWED), limit * (-LOG2_E * p.timeout_limits / p.timeout_softness))
        store(items, (item, READING_ALLOWED), limit * (LOG2_E * p.unread_limits))


@step
def _draw_people(p: FlipTest, personas: np.ndarray, state: np.ndarray, people: np.ndarray) -> None:
    for person in range(p.people):
        which, order = uniforms(state)
        persona = pick_persona(personas, which)
        skill, lapse, attenuation, susceptibility = draw_traits(p, personas, persona, state)
        (reading_noise, style_noise), (pull_noise, _) = normals(state), normals(state)
        reading = trait(personas, READING, persona) + p.words_per_second_sd * reading_noise
        liking = trait(personas, STYLE, persona) + p.style_sd * style_noise + p.liking
        pull = p.pull * susceptibility + (p.pull_sd if p.pull else 0.0) * pull_noise
        store(people, (person, SKILL), skill)
        store(people, (person, LIKING), liking * -LOG2_E)
        store(people, (person, WEAKENED), (1.0 - attenuation) * skill)
        store(people, (person, PULLED), (liking + pull) * -LOG2_E)
        store(people, (person, PACE), 1.0 / (p.skim_factor * max(reading, p.words_per_second_min)))
        store(people, (person, LAPSE), lapse)
        store(people, (person, COPIES_PRESSURED), where(order < p.pressured_first, p.carry, 0.0))


@step
def _logits(items: np.ndarray, pair: int, factor: Lanes, offset: Lanes, chances: np.ndarray, column: int) -> None:
    """One curve at a time: short loops stay in registers, and run twice as fast as one long one."""
    for item in range(len(items)):
        logit = fma(factor, load(items, (item, pair)), load(items, (item, pair + 1)) + offset)
        store(chances, (item, column), logistic2(logit))


@step
def _chances(p: FlipTest, person: np.ndarray, items: np.ndarray, chances: np.ndarray) -> Lanes:
    """Fill in one person's chances on each item. Returns the sum over items of their true drift."""
    true_drift = nothing = lanes(0, np.float32)
    _logits(items, EVIDENCE, load(person, SKILL), load(person, LIKING), chances, REFLECTIVE)
    _logits(items, EVIDENCE, load(person, WEAKENED), load(person, PULLED), chances, PRESSURED)
    _logits(items, WORDS, load(person, PACE), nothing, chances, IN_TIME)
    lapse = load(person, LAPSE)
    for item in range(p.items):
        pressured = fma(1.0 - lapse, load(chances, (item, PRESSURED)), 0.5 * lapse)
        store(chances, (item, PRESSURED), pressured)
        true_drift += pressured - load(chances, (item, REFLECTIVE))
    if p.long_items:
        _logits(items, LONG_WORDS, load(person, PACE), nothing, chances, UNREAD)
        for item in range(p.items):
            read = load(chances, (item, PRESSURED))
            store(chances, (item, PRESSURED), fma(load(chances, (item, UNREAD)), p.unread_choice - read, read))
    return true_drift


@step
def _count(p: FlipTest, copies_pressured: Lanes, chances: np.ndarray, luck: np.ndarray, counts: np.ndarray) -> None:
    """Count one person's pairs of answers.

    One draw for each item picks among five outcomes laid end to end: away, toward, both, neither, timeout.
    """
    afresh, copies_reflective = lanes(1 - p.carry, np.float32), p.carry - copies_pressured
    for half in range(2):
        away = up_to_toward = up_to_both = kept = lanes(0, np.float32)
        for item in range(half * (p.items // 2), p.items if half else p.items // 2):
            reflective, pressured = load(chances, (item, REFLECTIVE)), load(chances, (item, PRESSURED))
            draw = load(luck, item) / load(chances, (item, IN_TIME))
            only_reflective = afresh * reflective * (1.0 - pressured)
            changed = fma(afresh * pressured, 1.0 - reflective, only_reflective)
            either = fma(afresh + copies_pressured, pressured, fma(copies_reflective, reflective, only_reflective))
            away += where(draw < only_reflective, 1.0, 0.0)
            up_to_toward += where(draw < changed, 1.0, 0.0)
            up_to_both += where(draw < either, 1.0, 0.0)
            kept += where(draw < 1.0, 1.0, 0.0)
        store(counts, (half, AWAY), away)
        store(counts, (half, TOWARD), up_to_toward - away)
        store(counts, (half, BOTH), up_to_both - up_to_toward)
        store(counts, (half, KEPT), kept)
