# Which estimate of a log odds ratio should a small study use?
# Run it with: rungway run config.yaml --out run
kind: simulation
model: study.py:simulate
replications: 2000
seed: 1

grid:
  people: [20, 40, 80, 160]   # in each group
  beta: [0, 1]                # the true log odds ratio

performance: {truth: beta}    # bias, coverage and so on for each method, and each against the first
common_random_numbers: true   # every cell has the same streams, so differences between cells are paired
