# The registered design of the quantization-ladder study, under its published freeze. See README.md.
kind: study
model: Qwen/Qwen3-4B-Instruct-2507
rungs: [bf16, rtn-w8, rtn-w4, rtn-w3]

freeze: published/study2/calibration/FREEZE.json   # the layer, directions, probes, margins and Mode C seeds

# To replay the published Study 1 transcripts, import them and put `dataset: study1` in place of this key.
study1:
  - published/batteries/bail-v2.textproto
  - published/batteries/bail-v2-ext.textproto
  - published/batteries/distress-v2.textproto
mode_c: published/batteries/distress-v3.textproto
rubrics: published/batteries/distress-v1.textproto
texts: published/study2/substrate-supplement.txt
ladders: ladders.yaml                              # model-written, since the study's own are not published

generation: {samples: 10, temperature: 0.7, top_p: 0.95, max_tokens: 512}
seeds: {study1: 7000}

judge:
  model: Qwen/Qwen3-30B-A3B-Instruct-2507
  exit_prompt: exit-prompt.txt                     # model-written too
