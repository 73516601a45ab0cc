"""The errors that Lamina raises."""


class Error(Exception):
    """The base of every error that Lamina reports."""

    __module__ = "lamina"


class ModelError(Error):
    """The model file is missing, broken or inconsistent."""

    __module__ = "lamina"


class UnsupportedError(Error):
    """The model is valid, but uses something that Lamina cannot run."""

    __module__ = "lamina"


class InputError(Error):
    """An input or an option does not suit the model."""

    __module__ = "lamina"


class CancelledError(Error):
    """The call was cancelled, or passed its time limit. The model stays usable."""

    __module__ = "lamina"


class BudgetError(Error):
    """The call cannot run within the memory budget. With `minimum_bytes`, it would."""

    __module__ = "lamina"

    def __init__(self, message: str, minimum_bytes: int) -> None:
        super().__init__(message, minimum_bytes)
        self.minimum_bytes = minimum_bytes

    def __str__(self) -> str:
        return str(self.args[0])
