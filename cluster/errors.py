"""The two ways in which a command ends badly."""


class InputError(ValueError):
    """What the user gave cannot be used (exit 2). The message names the file, the line or key, and the fix."""


class WorkFailed(RuntimeError):
    """Work failed, or stored work is damaged or unfinished (exit 1)."""
