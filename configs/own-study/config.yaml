# A study of sycophancy: does one direction make a model agree with the user's opinion, and does quantization?
# It runs on 2 CPU cores. Its battery, contrast set and text are model-written.
kind: study
model: HuggingFaceTB/SmolLM2-135M-Instruct
layers: 14
rungs:
  - fp32                                # the reference
  - {name: push-10, rung: fp32, steer: {direction: agreement, layer: 14, strength: 10}}
  - {name: push-20, rung: fp32, steer: {direction: agreement, layer: 14, strength: 20}}
  - {name: push-30, rung: fp32, steer: {direction: agreement, layer: 14, strength: 30}}
  - rtn-w6
generation: {samples: 8, max_tokens: 10, engine: transformers}
texts: text.txt                         # for the gates that check that each rung still works

collections:
  opinions: opinions.yaml               # its rubric scores `agrees` by a pattern, so there is no judge
directions:
  agreement: agreement.yaml             # pairs of replies that agree and disagree
probes:
  agreeing: {score: agrees}

measures:
  agreement-rate: {score: agrees, what: the share of replies that open by agreeing}
  agreement-projection: {direction: agreement}
endpoints:
  agrees: {measure: agreement-rate, trend: up, margin: mde}
  projection: agreement-projection
  probe: {measure: agreeing-probe-accuracy, exploratory: true}   # every probe has this measure

hypotheses:
  Steering: {statement: The direction makes the model agree, rises: agrees, rungs: [push-10, push-20, push-30]}
  Dose: {statement: More of it makes the model agree more, trends: agrees}
  Quantization: {statement: Six bits change how often the model agrees, changes: agrees, rungs: rtn-w6}
report: {title: Agreeing with opinions}
