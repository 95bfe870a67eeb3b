# Figure 4: power against the number of people.
kind: simulation
model: flip-test
replications: 40_000
seed: 2
grid:
  people: [20, 30, 40, 60, 80, 100]
  pull: [0, 0.1, 0.2, 0.35]
