"""The two ways in which a command ends badly."""


class InputError(ValueError):
    """What the user gave cannot be used (exit 2). The message names the file, the line or key, and the fix."""


class WorkFailed(RuntimeError):
    """Work failed, or stored work is damaged or unfinished (exit 1)."""


class UnitsFailed(WorkFailed):
    """The units that `causes` names have failed, and the others that ran with them are finished."""

    def __init__(self, message: str, causes: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.causes = causes or {}
