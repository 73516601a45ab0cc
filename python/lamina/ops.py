"""Calls one operator of the newest ONNX opset, through the launch cache.

>>> lamina.ops.Conv(image, weights, pads=[1, 1, 1, 1])
>>> values, indices = lamina.ops.TopK(scores, [5])

Inputs are positional, and attributes are keywords. An input is an array, None for one that is left out, a
list of arrays, a number or a list of numbers. Numbers take the type that the operator needs. The result is an
array, or a tuple of them. Three keywords are no attributes: `outputs` is how many to compute, and `rank` and
`world_size` choose a share of them.
"""

import functools
from collections.abc import Callable
from typing import Any

from lamina import _arguments, _core

__all__ = ["Context", "cache_info", "call"]

_OWN_OPERATORS = ("ToFormat", "FromFormat")


class Context:
    """This module's operators, with their own cache and options. The options are those of `load`."""

    def __init__(
        self,
        *,
        threads: int | None = None,
        memory_budget: int | str | None = None,
        deterministic: bool = False,
        cache_capacity: int = 10_000,
        cache_bytes: int | str = "16MiB",
    ) -> None:
        options = _core.Options()
        _arguments.set_resources(options, threads, memory_budget, deterministic, cache_capacity, cache_bytes)
        self._context = _core.Context(options)

    def call(
        self,
        name: str,
        /,
        *inputs: Any,
        outputs: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        **attributes: Any,
    ) -> Any:
        """Calls an operator by its full name, such as "Add" or "lamina.ToFormat"."""
        count = _arguments.integer(outputs or 0, "outputs")
        given = {key: value for key, value in attributes.items() if value is not None}
        results = self._context.call(name, inputs, given, count, *_arguments.share(rank, world_size))
        return results[0] if len(results) == 1 and outputs is None else tuple(results)

    def cache_info(self) -> dict[str, int]:
        """The `hits`, `misses`, `entries` and `bytes` of the cache of launches."""
        return dict(zip(("hits", "misses", "entries", "bytes"), self._context.cache_info(), strict=True))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return _operator(self.call, name)


def _operator(caller: Callable[..., Any], name: str) -> Callable[..., Any]:
    if not name[:1].isupper():
        raise AttributeError(f"'{name}' is no operator; their names are ONNX's, such as 'Add'")
    return functools.partial(caller, f"lamina.{name}" if name in _OWN_OPERATORS else name)


@functools.cache
def _usual_context() -> Context:
    return Context()


def call(name: str, /, *inputs: Any, **keywords: Any) -> Any:
    """Calls an operator by its full name, such as "Add" or "lamina.ToFormat"."""
    return _usual_context().call(name, *inputs, **keywords)


def cache_info() -> dict[str, int]:
    """The `hits`, `misses`, `entries` and `bytes` of the cache of this module's launches."""
    return _usual_context().cache_info()


def __getattr__(name: str) -> Callable[..., Any]:
    return _operator(call, name)
