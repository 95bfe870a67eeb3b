"""`labelling`: raters label items in sessions of varying depletion, and nine weightings try to remove the lean."""

from functools import partial

import numpy as np

from .benchmark_rate import benchmark_rules
from .compiling import kernel, record
from .draws import seed_lanes
from .feedback import AUDIT_MEASURES, GROUPS, LABELLING_MEASURES, WEIGHTINGS, Labelling
from .labelling_draws import draw_items, draw_labels, draw_raters, draw_sessions, fill_benchmarks
from .labelling_measures import FIRST_GROUP, measure_equal, measure_items, measure_sessions
from .labelling_queue import assign
from .labelling_study import LabellingStudy, empty_study
from .labelling_verdicts import audit_verdicts
from .labelling_weights import weigh
from .lanes import WIDTH
from .population import persona_table


def simulate(p: Labelling, seeds: np.ndarray, study: LabellingStudy | None = None) -> dict[str, np.ndarray]:
    """One value of each measure for each seed. `study`, if given, receives the last replication's data."""
    study = study or empty_study(p)
    skills, styles = benchmark_rules(p)
    style_odds = np.column_stack([np.exp(np.clip(-styles[:, 0], -80, 80)), styles[:, 1]])
    truth = np.repeat(np.array([1, -1, 0], np.float32), [p.items // 2, p.items - p.items // 2, -p.items % WIDTH])
    members = np.array([[persona.name == group for persona in p.personas] for group in GROUPS])
    out = np.empty((len(seeds), FIRST_GROUP + len(GROUPS), len(WEIGHTINGS)))
    rules = skills.astype(np.float32), style_odds.astype(np.float32)
    run = partial(_replicate, record(p), persona_table(p), members, *rules, truth)
    seeds, audits = np.ascontiguousarray(seeds), []
    if p.verdicts:
        for at, seed in enumerate(seeds):
            run(seeds[at : at + 1], study, out[at : at + 1])
            audits.append(audit_verdicts(p, study, np.random.default_rng(seed)))
    else:
        run(seeds, study, out)
    rows = out.reshape(len(seeds), -1).T.copy()
    rows[~np.isfinite(rows)] = np.nan
    measures = dict(zip(LABELLING_MEASURES, [*rows, *(rows[0] - rows[1 : len(WEIGHTINGS)])], strict=True))
    return measures | {name: np.array([audit[name] for audit in audits], float) for name in AUDIT_MEASURES if audits}


@kernel
def _replicate(
    p: Labelling,
    personas: np.ndarray,
    members: np.ndarray,
    skills: np.ndarray,
    style_odds: np.ndarray,
    truth: np.ndarray,
    seeds: np.ndarray,
    study: LabellingStudy,
    out: np.ndarray,
) -> None:
    state = np.empty((4, WIDTH), np.uint64)
    for replication in range(len(seeds)):
        seed_lanes(state, seeds[replication])
        draw_raters(p, personas, state, study)
        draw_items(p, truth, state, study)
        fill_benchmarks(skills, style_odds, study.items)
        assign(p, state, study)
        draw_sessions(p, personas, state, study)
        draw_labels(state, study)
        weigh(p, study)
        measure_equal(p, truth, study, out[replication])
        measure_items(p, truth, study, out[replication])
        measure_sessions(p, members, study, out[replication])
