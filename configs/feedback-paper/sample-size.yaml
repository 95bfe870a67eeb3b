# Section 7: does the blinded sample-size rule keep false alarms at 5%?
kind: simulation
model: sample-size
replications: 1_000_000
seed: 3
cases:
  - {sd: 8.5}
  - {sd: 11}
  - {sd: 8.5, people_max: 60}   # a fixed sample
