from typing import Any

from numpy.typing import NDArray

__version__: str

_Regions = dict[str, list[tuple[int, int]]]
_TensorInfo = tuple[str, str, list[int | str] | None]

def parse_bytes(size: str, /) -> int: ...

class Source:
    @staticmethod
    def file(path: bytes, /) -> Source: ...
    @staticmethod
    def contents(data: bytes, /) -> Source: ...

class Options:
    threads: int
    memory_budget: int | None
    deterministic: bool
    input_shapes: dict[str, list[int | str]]
    outputs: list[str]
    signature: str
    function: str
    cache_capacity: int
    cache_bytes: int
    def bound_dim(self, name: str, min: int, max: int | None) -> None: ...

class Model:
    @staticmethod
    def load(source: Source, options: Options, /) -> Model: ...
    def inputs(self) -> list[_TensorInfo]: ...
    def needed_inputs(self) -> list[_TensorInfo]: ...
    def overridable_inputs(self) -> list[_TensorInfo]: ...
    def outputs(self) -> list[_TensorInfo]: ...
    def run(
        self,
        feeds: dict[str, Any],
        regions: _Regions,
        out: dict[str, NDArray[Any]],
        rank: int,
        world_size: int,
        dims: dict[str, int] | None,
        timeout: float | None = None,
        cancel: object = None,
    ) -> dict[str, NDArray[Any]]: ...
    def output_regions(
        self, dims: dict[str, int], rank: int, world_size: int, regions: _Regions, /
    ) -> _Regions: ...
    def input_regions(self, regions: _Regions, dims: dict[str, int], /) -> _Regions: ...
    def plan(
        self,
        dims: dict[str, int],
        regions: _Regions,
        largest: str | None,
        target: str,
        exact_sizes: list[str],
    ) -> str: ...
    def cache_info(self) -> dict[str, int]: ...
    def trim(self) -> None: ...

class Context:
    def __init__(self, options: Options, /) -> None: ...
    def call(
        self,
        name: str,
        inputs: tuple[Any, ...],
        attributes: dict[str, Any],
        outputs: int,
        rank: int,
        world_size: int,
        /,
    ) -> list[NDArray[Any] | None]: ...
    def cache_info(self) -> list[int]: ...

class Shapes:
    @staticmethod
    def infer(source: Source, options: Options, /) -> Shapes: ...
    def json(self, explained: str | None) -> str: ...
    def require_known(self, operators: list[str], /) -> None: ...
    def save(self, path: bytes, /) -> None: ...
