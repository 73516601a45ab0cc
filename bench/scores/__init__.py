"""One module a measurement. Each has `score(model, args) -> Result`, and may have `add_options(parser)`."""

from dataclasses import dataclass


@dataclass
class Result:
    holds: bool
    text: str
    speed: float | None = None  # as a ratio to a peer's; above 1 is faster
