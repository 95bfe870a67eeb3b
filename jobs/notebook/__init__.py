"""`capture_activations`: a capture sweep as one call, from objects in memory to labelled arrays."""
