# How many items does a ladder study need, when quantization moves some items more than others?
# Run it with: rungway run config.yaml --out run
kind: simulation
model: ladder-power
replications: 4000
seed: 1

parameters:
  rungs: 3              # with the reference; the effect grows evenly down the ladder
  samples: 10           # for each item and rung
  sd_within: 1.0        # between samples of one item
  behavior_effect: 0    # only the representation moves
grid:
  items: [20, 40, 60, 100, 160]
  effect: [0, 0.2]      # the mean shift at the lowest rung
  effect_sd: [0, 0.4]   # how much that shift varies between items
