"""Drawing the raters, items, sessions and labels of one replication of `labelling`, eight at a time."""

import numpy as np

from . import labelling_study as s
from . import population
from .compiling import step
from .draws import normals, uniforms
from .feedback import Labelling
from .labelling_study import LabellingStudy
from .lanes import WIDTH, fma, gather, lanes, load, store, where
from .population import draw_item, draw_traits, pick_persona, trait
from .simd_math import LOG2_E, clip, exp2, logistic2


@step
def draw_raters(p: Labelling, personas: np.ndarray, state: np.ndarray, study: LabellingStudy) -> None:
    for at in range(0, len(study.persona), WIDTH):
        persona = pick_persona(personas, uniforms(state)[0])
        skill, lapse, attenuation, susceptibility = draw_traits(p, personas, persona, state)
        store(study.persona, at, persona)
        store(study.raters, (s.SKILL, at), skill)
        store(study.raters, (s.LAPSE, at), lapse)
        store(study.raters, (s.ATTENUATION, at), attenuation)
        store(study.raters, (s.SUSCEPTIBILITY, at), susceptibility)
        store(study.raters, (s.STYLE, at), p.style_sd * normals(state)[0])


@step
def draw_items(p: Labelling, truth: np.ndarray, state: np.ndarray, study: LabellingStudy) -> None:
    """Appeal and evidence are in the units of `logistic2`."""
    for at in range(0, len(truth), WIDTH):
        clarity, appeal = draw_item(p, state)
        store(study.items, (s.APPEAL, at), appeal * -LOG2_E)
        store(study.items, (s.EVIDENCE, at), clarity * load(truth, at) * -LOG2_E)
        if p.night_queue:
            store(study.items, (s.NIGHT, at), where(uniforms(state)[0] < p.night_share, 1.0, 0.0))


@step
def fill_benchmarks(skills: np.ndarray, style_odds: np.ndarray, items: np.ndarray) -> None:
    """The rules are [node, (value, weight)]; a style's value is exp(-b)."""
    items[s.BENCHMARK] = 0
    odds = np.empty(items.shape[1], np.float32)
    for node in range(len(skills)):
        skill = skills[node, 0]
        for at in range(0, len(odds), WIDTH):
            store(odds, at, exp2(fma(load(items, (s.EVIDENCE, at)), skill, load(items, (s.APPEAL, at)))))
        for style in range(len(style_odds)):
            factor, weight = style_odds[style, 0], skills[node, 1] * style_odds[style, 1]
            for at in range(0, len(odds), WIDTH):
                store(
                    items, (s.BENCHMARK, at), load(items, (s.BENCHMARK, at)) + weight / fma(load(odds, at), factor, 1)
                )


@step
def draw_sessions(p: Labelling, personas: np.ndarray, state: np.ndarray, study: LabellingStudy) -> None:
    raters, sessions = study.raters, study.sessions
    for first in range(0, sessions.shape[1], raters.shape[1]):
        for rater in range(0, raters.shape[1], WIDTH):
            at, persona = first + rater, load(study.persona, rater)
            (mood, report_noise), (timing_noise, _) = normals(state), normals(state)
            z = trait(personas, population.DEPLETION, persona) - p.source_fix + p.depletion_sd * mood
            z = clip(z + p.night_depletion * load(sessions, (s.NIGHT_SESSION, at)), 0.0, 1.0)
            lapse = min(load(raters, (s.LAPSE, rater)) * (p.rested_lapse + z), p.session_lapse_max)
            weakening = min(p.attenuation_slope * z * load(raters, (s.ATTENUATION, rater)), p.session_attenuation_max)
            strain = p.threshold_slope * max(z - p.threshold_depletion, 0.0) if p.threshold else p.pull_slope * z
            lean = load(raters, (s.STYLE, rater)) + p.pull * load(raters, (s.SUSCEPTIBILITY, rater)) * strain
            report = 1.0 - z + trait(personas, population.REPORT_BIAS, persona) + p.report_noise * report_noise
            spread = p.spread_depletion * z + p.spread_slowness * trait(personas, population.SLOWNESS, persona)
            spread += p.timing_noise * timing_noise
            failed = uniforms(state)[0] < min(p.check_slope * lapse, p.check_failure_max)
            store(sessions, (s.DEPLETION, at), z)
            store(sessions, (s.LEAN, at), lean * -LOG2_E)
            store(sessions, (s.DISCERNMENT, at), (1.0 - weakening) * load(raters, (s.SKILL, rater)))
            store(sessions, (s.SESSION_LAPSE, at), lapse)
            store(sessions, (s.SCORE, at), (clip(report, 0.0, 1.0) + 1.0 - clip(spread, 0.0, 1.0)) * 0.5)
            store(sessions, (s.PASSED, at), where(failed, 0.0, 1.0))


@step
def draw_labels(state: np.ndarray, study: LabellingStudy) -> None:
    items, label = study.items, study.label
    lean, discernment, lapses = study.sessions[s.LEAN], study.sessions[s.DISCERNMENT], study.sessions[s.SESSION_LAPSE]
    luck = np.empty(label.shape[1] + WIDTH, np.float32)
    for k in range(len(label)):
        sessions = study.session[k]
        for at in range(0, len(sessions), 2 * WIDTH):
            first, second = uniforms(state)
            store(luck, at, first)
            store(luck, at + WIDTH, second)
        for at in range(0, len(sessions), WIDTH):
            logit = gather(lean, sessions, at) + load(items, (s.APPEAL, at))
            store(label, (k, at), fma(gather(discernment, sessions, at), load(items, (s.EVIDENCE, at)), logit))
        for at in range(0, len(sessions), WIDTH):
            store(label, (k, at), logistic2(load(label, (k, at))))
        for at in range(0, len(sessions), WIDTH):
            chance = load(label, (k, at))
            chance = fma(gather(lapses, sessions, at), 0.5 - chance, chance)
            store(label, (k, at), where(load(luck, at) < chance, lanes(1, np.float32), -1.0))
