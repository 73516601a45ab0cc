"""Cuts the outputs of one call into blocks."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from lamina import _core
from lamina._arrays import dtype_named
from lamina._errors import InputError
from lamina._model import Model

Box = tuple[slice, ...]
Edges = tuple[tuple[int, ...], ...]
"""For each axis, where its blocks start, and then its length."""

# A default block reads and writes about this much. For a grey image, that is 2048 x 2048 pixels.
_BLOCK_BYTES = 40 << 20
# Default blocks stay large enough that, halos included, they read the inputs at most this many times.
_MOST_READS = 2


@dataclasses.dataclass(frozen=True)
class Grid:
    """Outputs that are cut at matching places, so that one call computes a block of each."""

    counts: tuple[int, ...]
    edges: dict[str, Edges]
    axes: dict[str, tuple[int | None, ...]]
    """For each axis of each output, the axis of the grid that cuts it."""

    def index_in(self, output: str, block: Sequence[int]) -> tuple[int, ...]:
        return tuple(0 if axis is None else block[axis] for axis in self.axes[output])

    def regions(self, block: Sequence[int]) -> dict[str, Box]:
        return {
            name: tuple(
                slice(*ends[i : i + 2]) for ends, i in zip(edges, self.index_in(name, block), strict=True)
            )
            for name, edges in self.edges.items()
        }


def _regular_edges(length: int, size: int) -> tuple[int, ...]:
    return (*range(0, max(length, 1), max(size, 1)), length)


def _scaled_edges(ends: tuple[int, ...], length: int) -> tuple[int, ...]:
    """As many blocks, at matching places. Equal blocks stay equal if they can, as Zarr needs them."""
    if ends == _regular_edges(ends[-1], ends[1]):
        regular = _regular_edges(length, round(ends[1] * length / ends[-1]))
        if len(regular) == len(ends):
            return regular
    return tuple(end * length // ends[-1] for end in ends)


class Cutter:
    """Chooses the grids for a model at given sizes."""

    def __init__(self, model: Model, dims: dict[str, int], shapes: Mapping[str, Sequence[int]]) -> None:
        self._model, self._dims, self._shapes = model, dims, shapes
        self._itemsizes = {
            name: dtype_named(dtype).itemsize for name, dtype, _ in model.inputs + model.outputs
        }
        self._splits = {
            name: [_core.axis_split(model._compiled, name, axis, dims) for axis in range(len(shape))]
            for name, shape in shapes.items()
        }

    def grids(self, chunks: Any) -> list[Grid]:
        """`chunks` is as in `lamina.dask.run`."""
        names = sorted(self._shapes, key=lambda name: -math.prod(self._shapes[name]))
        by_name = isinstance(chunks, Mapping) and all(isinstance(key, str) for key in chunks)
        chosen = dict(chunks) if by_name else {} if chunks is None else {names[0]: chunks}
        for name in chosen:
            if name not in names:
                raise InputError(f"chunks names '{name}', but the outputs are {', '.join(map(repr, names))}")

        grids: list[Grid] = []
        for name in [*chosen, *(name for name in names if name not in chosen)]:
            wanted = self._edges(name, chosen[name]) if name in chosen else None
            if not any(self._join(grid, name, wanted) for grid in grids):
                edges = self._edges(name, "auto") if wanted is None else wanted
                counts = tuple(len(ends) - 1 for ends in edges)
                grids.append(Grid(counts, {name: edges}, {name: tuple(range(len(edges)))}))
        return grids

    def _can_split(self, name: str, axis: int) -> bool:
        return not self._splits[name][axis][1]

    def _edges(self, name: str, chunks: Any) -> Edges:
        shape = self._shapes[name]
        wishes = self._wishes(name, chunks)
        edges = []
        for axis, (wish, length) in enumerate(zip(wishes, shape, strict=True)):
            ends = _edges_of_axis(wish, length, f"axis {axis} of output '{name}'")
            if len(ends) > 2 and not self._can_split(name, axis):
                raise InputError(
                    f"axis {axis} of output '{name}' cannot be split: {self._splits[name][axis][1]}"
                )
            edges.append(ends)
        free = [axis for axis, wish in enumerate(wishes) if _is_auto(wish) and self._can_split(name, axis)]
        sizes = self._shrink(name, [max(b - a for a, b in itertools.pairwise(ends)) for ends in edges], free)
        for axis in free:
            edges[axis] = _regular_edges(shape[axis], sizes[axis])
        return tuple(edges)

    def _wishes(self, name: str, chunks: Any) -> list[Any]:
        """One entry for each axis."""
        rank = len(self._shapes[name])
        if isinstance(chunks, Mapping):
            if not all(isinstance(axis, numbers.Integral) and -rank <= int(axis) < rank for axis in chunks):
                raise InputError(f"output '{name}' has rank {rank}, but chunks has the axes {list(chunks)}")
            return [chunks.get(axis, chunks.get(axis - rank, -1)) for axis in range(rank)]
        if isinstance(chunks, tuple | list):
            if len(chunks) != rank:
                raise InputError(f"output '{name}' has rank {rank}, but chunks has {len(chunks)} entries")
            return list(chunks)
        possible = [self._can_split(name, axis) and self._shapes[name][axis] > 1 for axis in range(rank)]
        # Where no axis can be split, a size asks for the error that says why.
        return [chunks if can or not any(possible) else -1 for can in possible]

    def _shrink(self, name: str, sizes: list[int], free: list[int]) -> list[int]:
        """Halves the axis that adds the least halo, until a block is small enough."""
        if 0 in sizes or not free:
            return sizes

        def read_per_element(block: list[int]) -> float:
            return self._bytes_read(name, block) / math.prod(block)

        limit = _MOST_READS * read_per_element(sizes)
        while self._bytes_read(name, sizes) + math.prod(sizes) * self._itemsizes[name] > _BLOCK_BYTES:
            # Powers of two line up with the chunks of most stores, and with pooling.
            halves = [
                [*sizes[:axis], 1 << round(math.log2(sizes[axis] / 2)), *sizes[axis + 1 :]]
                for axis in free
                if sizes[axis] > 1
            ]
            best = min(halves, key=read_per_element, default=None)
            if best is None or read_per_element(best) > limit:
                break
            sizes = best
        return sizes

    def _bytes_read(self, name: str, sizes: list[int]) -> int:
        """By a block in the middle of the output."""
        starts = [(length - size) // 2 for length, size in zip(self._shapes[name], sizes, strict=True)]
        box = tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
        needed = self._model.input_regions({name: box}, self._dims)
        return sum(
            math.prod(part.stop - part.start for part in needed[info.name]) * self._itemsizes[info.name]
            for info in self._model.inputs
        )

    def _join(self, grid: Grid, name: str, wanted: Edges | None) -> bool:
        """Adds an output to a grid, if it moves with the same input axes wherever the grid is cut."""
        lead = next(iter(grid.edges))
        shape = self._shapes[name]
        edges: list[tuple[int, ...]] = [(0, length) for length in shape]
        axes: list[int | None] = [None] * len(shape)
        for cut, ends in enumerate(grid.edges[lead]):
            if len(ends) == 2:
                continue
            sources = set(self._splits[lead][cut][0])
            matches = [
                axis
                for axis, (own, obstacle) in enumerate(self._splits[name])
                if axes[axis] is None and not obstacle and sources.intersection(own)
            ]
            if not matches:
                return False
            axis = matches[0]
            axes[axis], edges[axis] = cut, _scaled_edges(ends, shape[axis])
            if len(set(edges[axis])) < len(ends):
                return False
        if wanted not in (None, tuple(edges)):
            return False
        grid.edges[name], grid.axes[name] = tuple(edges), tuple(axes)
        return True


def _is_auto(wish: Any) -> bool:
    return isinstance(wish, str) and wish == "auto"


def _edges_of_axis(wish: Any, length: int, what: str) -> tuple[int, ...]:
    if wish is None or _is_auto(wish) or (isinstance(wish, numbers.Integral) and wish == -1):
        return 0, length
    sizes = wish if isinstance(wish, tuple | list) else [wish]
    if not sizes or not all(
        isinstance(size, numbers.Integral) and (int(size) > 0 or not length) for size in sizes
    ):
        raise InputError(f'the chunks of {what} must be positive sizes, -1 or "auto", not {wish!r}')
    if sizes is not wish:
        return _regular_edges(length, int(wish))
    if sum(sizes) != length:
        raise InputError(f"the chunks of {what} add up to {sum(sizes)}, but its length is {length}")
    return 0, *itertools.accumulate(map(int, sizes))
