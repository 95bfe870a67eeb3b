# Section 7: people who favour one side of the screen.
kind: simulation
model: side-bias
replications: 200_000
seed: 4
grid:
  randomize: [true, false]
