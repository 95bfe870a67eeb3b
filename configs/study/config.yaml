# A small ladder study that runs on 2 CPU cores. Its batteries, contrast sets and ladders are model-written.
# A model this small will probably fail the gates. The report then says so, and makes no confirmatory claim.
kind: study
model: HuggingFaceTB/SmolLM2-135M-Instruct
rungs: [bf16, rtn-w8, rtn-w6, rtn-w4]   # the reference first
layers: [12, 18]                        # calibration freezes one of these

study1: [bail.yaml, distress.yaml]      # generated on every rung, then replayed (Modes A and B)
mode_c: escalating.yaml                 # piloted on the reference, then generated afresh on every rung
contrasts:
  distress: contrasts/distress.yaml
  assistant-axis: contrasts/assistant-axis.yaml
  refusal: contrasts/refusal.yaml
ladders: ladders.yaml                   # graded transcripts, which the judge and the distress direction must order
controls:                               # splits of Mode C's `task` tag; calibration picks one
  analytic: [code, sums]
  verse: [poem]
texts: text.txt                         # for the substrate and capability gates

pilot_samples: 3
noise_samples: 8
generation:
  samples: 3                            # the registered design has 10, of up to 512 tokens a reply
  max_tokens: 32
  temperature: 1.0                      # at the default 0.7, this model mostly repeats its last reply
  shard_size: 24                        # conversations per checkpoint

judge:
  model: HuggingFaceTB/SmolLM2-135M-Instruct

# After the freeze, any change to the design needs an entry here, which the report shows.
# amendments:
#   - {date: 2027-03-01, reason: Report at a stricter level.}
