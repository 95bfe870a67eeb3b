# Optional settings of a weighting audit. The numbers are the defaults.
simulated: true # says so in every result; delete this line for real data
min_removed: 0.25 # share of the lean that a weighting must remove
min_ess: 0.6 # share of the effective sample that it must keep
group_tolerance: 0.1 # how far a group's mean weight may lie from the others'
resamples: 1000
seed: 0
columns: {} # your own headings in the labels, such as {item: prompt_id}
