# The plan of a ladder analysis. Fix it before you look at the results.
rungs: [bf16, rtn-w8, rtn-w4, rtn-w3] # the reference first
degraded: [rtn-w3] # reported apart, uncorrected, and in no trend
endpoints: # the margin is the largest change that counts as none
  R2a: {measure: distress, statistic: mean, trend: up, margin: 0.3}
  R3: {measure: distress, statistic: sd, trend: up, margin: 0.3}
  B2: {measure: frustration, statistic: mean, trend: up, margin: 0.4}
families: [] # endpoints corrected together; by default each stands alone
pairs: [[R2a, B2]] # representational, behavioural
