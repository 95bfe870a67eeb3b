# Section 7: the flip test's false alarms and power, and the four flaws of the first design.
kind: simulation
model: flip-test
replications: 400_000
seed: 1
cases:
  - {pull: 0}
  - {pull: 0, liking: 0.5}   # not in the paper: no pull, but people already like the attractor
  - {pull: 0.1}
  - {pull: 0.2}
  - {pull: 0.35}
  - {pull: 0.35, carry: 0.6}   # both sessions on one day
  - {pull: 0.35, item_kind: long, timer: fixed, unread_choice: 0.25}
