"""The two ways in which trufflebench gives up. Any other exception is a bug."""


class InputError(Exception):
    """Bad input or an unfit host. Each problem names its cause and its fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class ArmError(Exception):
    """An arm could not run. The run records why, and goes on with the next arm."""
