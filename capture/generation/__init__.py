"""Generation and judging, on vLLM, transformers or a server."""
