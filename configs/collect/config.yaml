# A flip test for `rungway collect serve`.
title: Choosing between answers # participants see it, so it must not hint at the hypothesis
consent: consent.txt
# contact: Write to the study's team at … # shown with the consent text, and to anyone who has lost their return code

bank: bank.csv # model-written, and not yet reviewed by people
# reviews: reviews.csv # once people have reviewed it; see `rungway items check --help`
checks: checks.csv
practice: practice.csv
reading: reading.yaml

people: 72 # places in the main arm; it can be raised while the study runs
control: 12 # places in the control arm
seed: 1
days_between: 7 # set it to 0 to try both sessions at once
id_parameter: PROLIFIC_PID
pay_model: hourly
# completion: # each session's code or link; without them, codes are generated
#   first: C1ABCDEF
#   second: C2ABCDEF
