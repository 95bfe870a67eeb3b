# Optional settings of a flip test. The numbers are the defaults.
simulated: true # says so in every result; delete this line for real data
threshold: 3 # the smallest drift of interest, in percentage points
min_items: 10 # answered in time in both sessions, for a person to count
min_rushed_gap: 1 # how much more rushed people must feel under pressure
max_failed_checks: 1 # more failed attention checks exclude a person
columns: {} # your own headings, such as {person: participant_code}
