class Unusable(ValueError):
    """A model, template or conversation that cannot be captured rightly. The message says why and how to fix it."""


class Unreachable(Unusable):
    """A model that may well exist, but is not on this machine and cannot be fetched from here."""
