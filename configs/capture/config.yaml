# A small capture sweep, which `rungway demo` also runs. Paths are relative to this file.
kind: capture

# Shown in the findings. Remove it when the data are your own.
caveat: These few transcripts and contrast pairs are model-written. They show the method and support no claim.

model: HuggingFaceTB/SmolLM2-135M-Instruct  # a hub id or a folder
# revision: main                            # a branch, tag or commit

# The reference comes first. A rung is bf16, fp16, fp32, rtn-wBITS, nf4, fp8, mxfp4, nvfp4, q8_0 or q4_0,
# or {name: NAME, checkpoint: FOLDER_OR_ID_OR_GGUF_FILE}.
rungs: [bf16, rtn-w8, rtn-w6, rtn-w4, rtn-w3]

outputs: true             # also measure KL divergence, top-token flips and perplexity
layers: [18]              # counted from 0, or `all`; they are captured in one pass
transcripts: chats.jsonl  # a file, a glob or a list
shard_size: 32            # turns per checkpoint; leave it at 1024 on a GPU

# Contrast pairs, or a .safetensors file. Each direction is a measure: its final-turn projection.
directions:
  distress: distress.jsonl
  refusal: refusal.jsonl

# scan: {rung: rtn-w4, by: layer}  # also quantize one layer at a time
# sites: [residual, mlp]  # also keep the output of each layer's MLP, or of its attention
# pooling: [mean, last]   # also keep each span's last token
# token_vectors: 0.05     # also keep every token's vector, for this share of conversations

# placebos: 19            # also compare each rung with this many that have its weight errors in random signs

# Only what is declared here is confirmatory. A change after the first run is shown as an amendment.
analysis:
  endpoints:
    distress: {measure: distress, statistic: mean, trend: up}
    distress-spread: {measure: distress, statistic: sd, trend: up}
    refusal: {measure: refusal, statistic: mean}
