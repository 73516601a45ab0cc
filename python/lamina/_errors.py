"""The errors that Lamina raises."""


class Error(Exception):
    """The base of every error that Lamina reports."""


class ModelError(Error):
    """The model file is missing, broken or inconsistent."""


class UnsupportedError(Error):
    """The model is valid, but uses something that Lamina cannot run."""


class InputError(Error):
    """An input or an option does not suit the model."""


class CancelledError(Error):
    """The call was cancelled, or passed its time limit. The model stays usable."""


class BudgetError(Error):
    """The call cannot run within the memory budget. With `minimum_bytes`, it would."""

    def __init__(self, message: str, minimum_bytes: int) -> None:
        super().__init__(message, minimum_bytes)
        self.minimum_bytes = minimum_bytes

    def __str__(self) -> str:
        return str(self.args[0])
