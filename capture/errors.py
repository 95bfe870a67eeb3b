class Unusable(ValueError):
    """A model, template or conversation that cannot be captured rightly. The message says why and how to fix it."""
