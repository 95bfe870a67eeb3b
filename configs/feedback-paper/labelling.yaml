# Section 8 and Figure 5: weighting labels against fixing the conditions.
kind: simulation
model: labelling
replications: 40_000
seed: 5
cases:
  - {source_fix: 0}
  - {source_fix: 0.05}
  - {source_fix: 0.1}
  - {source_fix: 0.15}
  - {source_fix: 0.2}
  - {threshold: true, night_queue: true}
