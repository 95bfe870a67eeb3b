# The paper's simulated figures. `paper` is its value, from `of` replications (the fewest, of a range).
# `cell` is a cell of `config`. With `against`, the figure is the share of that cell's mean that is removed.
figures:
  - title: The flip test
    config: config
    rows:
      - {name: "False alarms, %", paper: 5.3, of: 2000, cell: {pull: 0}, measure: significant, percent: true}
      - {name: "False alarms when people already like the attractor, %", cell: {pull: 0, liking: 0.5}, measure: significant, percent: true}
      - {name: "Pull 0.1: true drift, points", paper: 1.7, of: 600, cell: {pull: 0.1}, measure: true_drift}
      - {name: "Pull 0.1: significant, %", paper: 36, of: 600, cell: {pull: 0.1}, measure: significant, percent: true}
      - {name: "Pull 0.1: confirmed, %", paper: 12, of: 600, cell: {pull: 0.1}, measure: confirmed, percent: true}
      - {name: "Pull 0.2: true drift, points", paper: 3.5, of: 600, cell: {pull: 0.2}, measure: true_drift}
      - {name: "Pull 0.2: significant, %", paper: 80, of: 600, cell: {pull: 0.2}, measure: significant, percent: true}
      - {name: "Pull 0.2: confirmed, %", paper: 48, of: 600, cell: {pull: 0.2}, measure: confirmed, percent: true}
      - {name: "Pull 0.35: true drift, points", paper: 6, of: 600, cell: {pull: 0.35}, measure: true_drift}
      - {name: "Pull 0.35: significant, %", paper: 99.7, of: 600, cell: {pull: 0.35}, measure: significant, percent: true}
      - {name: "Pull 0.35: confirmed, %", paper: 96, of: 600, cell: {pull: 0.35}, measure: confirmed, percent: true}
      - {name: "Spread of drifts between people at pull 0.2, points", paper: about 8.5, cell: {pull: 0.2}, measure: sd}
  - title: Four flaws of the first design
    config: config
    rows:
      - {name: "The 60% rule finds a 6-point drift, %", paper: 21, of: 400, cell: {pull: 0.35}, measure: pi_rule, percent: true}
      - {name: "Drift lost to memory on one day, %", paper: over 50, cell: {pull: 0.35, carry: 0.6}, against: {pull: 0.35}, measure: d, percent: true}
      - {name: "Drift with long answers and a fixed timer, points", paper: below 0, cell: {pull: 0.35, item_kind: long, timer: fixed, unread_choice: 0.25}, measure: d}
      - {name: "False alarms of the item-level estimator, %", paper: 9.5, of: 400, cell: {pull: 0}, measure: item_level, percent: true}
  - title: The sample-size rule
    config: sample-size
    rows:
      - {name: "False alarms at spread 8.5, %", paper: 4.9, of: 5000, cell: {sd: 8.5}, measure: significant, percent: true}
      - {name: "False alarms at spread 11, %", paper: 4.8, of: 5000, cell: {sd: 11}, measure: significant, percent: true}
      - {name: "False alarms with 60 people fixed, %", paper: 5.0, of: 5000, cell: {sd: 8.5, people_max: 60}, measure: significant, percent: true}
      - {name: People at spread 8.5, cell: {sd: 8.5}, measure: people}
      - {name: People at spread 11, paper: 82, of: 5000, cell: {sd: 11}, measure: people}
  - title: Side bias
    config: side-bias
    rows:
      - {name: "False alarms with sides randomized, %", paper: 4.6, of: 4000, cell: {randomize: true}, measure: significant, percent: true}
      - {name: "Mean drift with sides randomized, points", paper: 0, of: 4000, cell: {randomize: true}, measure: d}
      - {name: "False alarms with the attractor always left, %", paper: 100, of: 4000, cell: {randomize: false}, measure: significant, percent: true}
  - title: Lean removed
    config: labelling
    rows:
      - {name: "Gentle weights within a person (Figure 5), %", paper: 7, of: 80, cell: {source_fix: 0}, weighting: gentle_within, percent: true}
      - {name: "Sharp weights within a person (Figure 5), %", paper: 18, of: 80, cell: {source_fix: 0}, weighting: sharp_within, percent: true}
      - {name: "Sharp weights on raw scores (Figure 5; the text leaves this value unlabelled), %", paper: 29, of: 80, cell: {source_fix: 0}, weighting: sharp_raw, percent: true}
      - {name: "Source fix 0.15 (Figure 5), %", paper: 30, of: 80, cell: {source_fix: 0.15}, against: {source_fix: 0}, measure: lean.equal, percent: true}
      - {name: "Gentle weights within a person (rerun), %", paper: 8, of: 400, cell: {source_fix: 0}, weighting: gentle_within, percent: true}
      - {name: "Sharp weights within a person (rerun), %", paper: 19, of: 400, cell: {source_fix: 0}, weighting: sharp_within, percent: true}
      - {name: "Source fix 0.05, %", paper: 11, of: 400, cell: {source_fix: 0.05}, against: {source_fix: 0}, measure: lean.equal, percent: true}
      - {name: "Source fix 0.10, %", paper: 22, of: 400, cell: {source_fix: 0.1}, against: {source_fix: 0}, measure: lean.equal, percent: true}
      - {name: "Source fix 0.15, %", paper: 32, of: 400, cell: {source_fix: 0.15}, against: {source_fix: 0}, measure: lean.equal, percent: true}
      - {name: "Source fix 0.20, %", paper: 44, of: 400, cell: {source_fix: 0.2}, against: {source_fix: 0}, measure: lean.equal, percent: true}
      - {name: "Attention checks, %", cell: {source_fix: 0}, weighting: attention, percent: true}
      - {name: "Dawid–Skene, %", cell: {source_fix: 0}, weighting: dawid_skene, percent: true}
      - {name: "Night queues: sharp weights within a person, %", paper: 55, of: 80, cell: {threshold: true, night_queue: true}, weighting: sharp_within, percent: true}
      - {name: "Night queues: data that those weights keep, %", paper: 47, of: 80, cell: {threshold: true, night_queue: true}, measure: ess.sharp_within, percent: true}
      - {name: "Night-shift raters' weight against others', from a perfect state measure", paper: not 1, cell: {source_fix: 0}, measure: night_shift.sharp_oracle}

# Section 7's table of power for a drift of 3 points, by spread. It needs no simulation.
power_table:
  effect: 3
  spreads: [6, 8.5, 11, 13]
  power: {60: [98, 86, 67, 55], 100: [over 99, 97, 86, 74]}
  people_needed: [27, 52, 85, 118]
  detectable: {60: [2.0, 2.8, 3.6, 4.3]}
