# Optional rules for an item bank. The numbers are the defaults.
simulated: true # says so in every result; delete this line for real data
styles: 2
items_per_style: 24 # the attractor is correct in half of them
length_tolerance: 0.15 # how many more words the longer answer may have
reviewers: 2
