"""How measures change down a quantization ladder."""
