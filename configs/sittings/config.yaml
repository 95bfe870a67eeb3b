# Optional settings of an analysis of sittings.
simulated: true # says so in every result; delete this line for real data
gap_minutes: 30 # a longer pause starts a new sitting
columns: {} # your own headings, such as {rater: user_id, time: created_at}
# time_format: "%d/%m/%Y %H:%M"  # for dates that could be read in two ways
# judge: Qwen/Qwen3-4B-Instruct-2507  # scores confidence and agreement from the answers' texts
