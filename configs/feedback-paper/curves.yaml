# Power curves, for Figure 4. The paper's text gives no values for them.
kind: simulation
model: flip-test
replications: 40_000
seed: 2
grid:
  people: [20, 30, 40, 60, 80, 100]
  pull: [0, 0.1, 0.2, 0.35]
