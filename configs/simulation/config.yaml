# How often does Welch's t-test find a difference between two skewed groups?
# Run it with: rungway run config.yaml --out run
kind: simulation
model: my_study.py:simulate   # or a built-in: flip-test, sample-size, side-bias, labelling, ladder-power
replications: 10_000          # for each cell; raise it later, and only the new ones are computed
seed: 1

parameters:                   # the same in every cell
  skew: 0.8
grid:                         # a cell for each combination; add values later, and only they are computed
  people: [10, 20, 40, 80]
  effect: [0, 0.3, 0.6]

# Stop each cell once its Monte Carlo error is this small. `replications` is then the most.
# target_mcse: {significant: 0.005}

# Store every replication's values under values/ in the run folder.
# keep_values: true

# Find the fewest people who give 80% power. Take `people` out of the grid first.
# search: {parameter: people, between: [5, 400], measure: significant, at_least: 0.8}
