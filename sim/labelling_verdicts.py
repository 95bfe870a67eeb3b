"""With `verdicts`, each replication's labels also go through the functions that `rungway analyze weights` calls."""

import numpy as np
from scipy import special

from ..stats.audit import (
    CANDIDATES,
    EXISTING,
    MIN_BENCHMARK_PEOPLE,
    RESAMPLES,
    Audit,
    Part,
    beats,
    conditions_matter,
    reduces,
)
from ..stats.lean import Answers
from ..stats.weighting import all_weightings
from .feedback import Labelling
from .labelling_study import APPEAL, EVIDENCE, PASSED, SCORE, LabellingStudy


def audit_verdicts(p: Labelling, study: LabellingStudy, rng: np.random.Generator) -> dict[str, bool]:
    """`AUDIT_MEASURES`, for the replication that `study` holds."""
    session = study.session[:-1, : p.items].ravel()
    rater = np.unique(session % len(study.persona), return_inverse=True)[1]
    labels = Answers(
        rater, np.tile(np.arange(p.items), p.labels_per_item), 1.0 * (study.label[:, : p.items].ravel() > 0)
    )
    score, failed = study.sessions[SCORE, session], study.sessions[PASSED, session] == 0
    weights = all_weightings(rater, labels.item, labels.chose, score, failed)
    everyone = np.ones(len(rater), bool)
    audit = Audit.of(labels, _benchmark(p, study, rng), weights, everyone, resamples=RESAMPLES, rng=rng)
    lean = audit.lean(Part("equal", everyone))
    found = {"lean_shown": lean.excludes_zero, "conditions_matter": conditions_matter(audit, everyone)}
    for name in CANDIDATES:
        part = Part(name, everyone)
        found[f"lean_reduced.{name}"] = reduces(lean, audit.removed(part, part.unweighted))
        found[f"beats_existing.{name}"] = all(beats(lean, audit.cut(part, Part(rival, everyone))) for rival in EXISTING)
    return found


def _benchmark(p: Labelling, study: LabellingStudy, rng: np.random.Generator) -> Answers:
    """A real audit lacks the population's rates. It has the reflective answers of other people, who take turns."""
    shares = np.array([persona.share for persona in p.personas])
    skill = rng.choice([persona.skill for persona in p.personas], MIN_BENCHMARK_PEOPLE, p=shares / shares.sum())
    skill = np.maximum(rng.normal(skill, p.skill_sd), p.skill_min)
    style = rng.normal(0, p.style_sd, MIN_BENCHMARK_PEOPLE)
    item = np.repeat(np.arange(p.items), p.benchmark_answers)
    person = np.arange(len(item)) % MIN_BENCHMARK_PEOPLE
    appeal, evidence = -np.log(2) * study.items[[APPEAL, EVIDENCE]][:, item]  # from the kernel's units to logits
    chance = special.expit(style[person] + appeal + skill[person] * evidence)
    return Answers(person, item, 1.0 * (rng.random(len(item)) < chance))
