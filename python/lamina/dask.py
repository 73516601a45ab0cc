"""Runs a model block by block on Dask, with halos that leave no seams.

>>> logits = lamina.dask.run(model, {"image": zarr.open_array("slide.zarr")})["logits"]
>>> logits.to_zarr("logits.zarr")
"""

import bisect
import dataclasses
import functools
import itertools
import operator
import threading
import uuid
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina import _arguments, _arrays, _blocks, _core, _model
from lamina._errors import InputError, UnsupportedError
from lamina._model import Model

try:
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph
except ImportError as error:
    raise ImportError("lamina.dask needs Dask, which the extra `lamina[dask]` installs") from error

__all__ = ["run"]

_MODELS_KEPT = 4


class _Models:
    """The models of this process: those that its user holds, and the last few that tasks have loaded."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._alive: weakref.WeakValueDictionary[object, Model] = weakref.WeakValueDictionary()
        self._kept: dict[object, Model] = {}

    def offer(self, recipe: _model.Recipe, model: Model) -> None:
        with self._lock:
            self._alive[recipe.key] = model

    def get(self, recipe: _model.Recipe) -> Model:
        with self._lock:
            model = self._kept.pop(recipe.key, None)
            if model is None:
                model = self._alive.get(recipe.key)
                if model is not None:
                    return model
                model = recipe.load()
            self._kept[recipe.key] = model
            if len(self._kept) > _MODELS_KEPT:
                del self._kept[next(iter(self._kept))]
            return model


_models = _Models()


@dataclasses.dataclass(frozen=True, eq=False)
class _Job:
    """What all blocks of a grid have in common. The graph holds it once."""

    recipe: _model.Recipe
    dims: dict[str, int]
    grid: _blocks.Grid
    stores: dict[str, Any]
    """The feeds that blocks slice for themselves."""
    dtypes: dict[str, np.dtype[Any]]
    """Of the feeds that are Dask arrays, in the order of their pieces."""


def _compute_block(block: tuple[int, ...], job: _Job, *pieces: list[Any]) -> Any:
    model = _models.get(job.recipe)
    regions = job.grid.regions(block)
    needed = model.input_regions(regions, job.dims)
    feeds = {name: np.asarray(store[needed[name]]) for name, store in job.stores.items()}
    for (name, dtype), nested in zip(job.dtypes.items(), pieces, strict=True):
        shape = [part.stop - part.start for part in needed[name]]
        feeds[name] = np.empty(shape, dtype) if 0 in shape else _assemble(nested)
    results = model.run(feeds, region=regions, dims=job.dims)
    return results if len(regions) > 1 else results[next(iter(regions))]


def _assemble(nested: Any) -> NDArray[Any]:
    single = nested
    while isinstance(single, list) and len(single) == 1:
        single = single[0]
    return np.block(nested) if isinstance(single, list) else np.asarray(single)


def _cut(box: _blocks.Box, chunk: Any) -> NDArray[Any]:
    # A view would keep the whole chunk alive.
    return np.array(chunk[box])


class _Pieces:
    """Adds the tasks that cut regions out of the chunks of a Dask array, where those chunks are."""

    def __init__(self, array: da.Array, name: str, tasks: dict[Any, Any]) -> None:
        self._array, self._name, self._tasks = array, name, tasks
        self._edges = [[0, *itertools.accumulate(sizes)] for sizes in array.chunks]

    def of(self, region: _blocks.Box, index: tuple[int, ...] = (), box: _blocks.Box = ()) -> Any:
        """The keys of a region's pieces, nested as `np.block` takes them."""
        axis = len(index)
        if axis == len(region):
            return self._key(index, box)
        edges, start, stop = self._edges[axis], region[axis].start, region[axis].stop
        chunks = range(
            bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop) if stop > start else 0
        )
        return [
            self.of(
                region,
                (*index, i),
                (*box, slice(max(start - edges[i], 0), min(stop, edges[i + 1]) - edges[i])),
            )
            for i in chunks
        ]

    def _key(self, index: tuple[int, ...], box: _blocks.Box) -> Any:
        chunk = (self._array.name, *index)
        if all(
            part.stop - part.start == sizes[i]
            for part, sizes, i in zip(box, self._array.chunks, index, strict=True)
        ):
            return chunk
        key = (self._name, *index, *(end for part in box for end in (part.start, part.stop)))
        self._tasks[key] = (functools.partial(_cut, box), chunk)
        return key


def _check_model(model: Model) -> None:
    if not isinstance(model, Model):
        raise InputError(f"model must be a Model from lamina.load, not {type(model).__name__}")
    containers = _core.containers_of(model._compiled)
    for name, _, shape in model.inputs:
        if any(containers[name]):
            raise UnsupportedError(f"input '{name}' is a sequence or optional, and so has no regions")
        if shape is None:
            raise UnsupportedError(f"input '{name}' has no known rank; give its shape in `input_shapes`")


def _checked_feeds(model: Model, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """The feeds that outputs depend on, under the model's own names, each with a shape and a dtype."""
    if not isinstance(feeds, Mapping):
        raise InputError(f"feeds must be a dict of arrays by name, not {type(feeds).__name__}")
    dtypes = {name: dtype for name, dtype, _ in model._compiled.inputs()}
    needed = {info.name for info in model.inputs}
    arrays = {}
    for given, feed in feeds.items():
        name = given if given in dtypes else _arguments.other_spelling(given)
        if name not in dtypes:
            if any(info.name in (given, name) for info in model.overridable_inputs):
                raise InputError(
                    f"input '{given}' has a value in the file; name it in `input_shapes` to feed it"
                )
            raise InputError(
                f"the model has no input named '{given}'; it takes {', '.join(map(repr, dtypes))}"
            )
        if name not in needed:
            continue
        if not isinstance(getattr(feed, "dtype", None), np.dtype) or isinstance(feed, np.generic):
            bits, dtype = _arrays.to_native(name, feed, dtypes[name])
            feed = bits.view(_arrays.dtype_named(dtype))
        if any(size != size for size in feed.shape):
            raise InputError(f"input '{name}' has chunks of unknown size; call its compute_chunk_sizes()")
        arrays[name] = feed
    return arrays


def _output_shapes(
    model: Model, arrays: dict[str, Any], outputs: Sequence[str] | None
) -> dict[str, list[int]]:
    blanks = {
        name: np.broadcast_to(np.zeros((), array.dtype.newbyteorder("=")), array.shape)
        for name, array in arrays.items()
    }
    shapes = _core.output_shapes(model._compiled, blanks)
    known = [info.name for info in model.outputs]
    names = [outputs] if isinstance(outputs, str) else list(outputs or known)
    for name in names:
        if name not in known:
            raise InputError(f"the model has no output named '{name}'; it has {', '.join(map(repr, known))}")
        if name not in shapes:
            raise UnsupportedError(f"the shape of output '{name}' depends on data; leave it out of `outputs`")
    return {name: shapes[name] for name in names}


def _lazy_outputs(model: Model, job: _Job, lazy: dict[str, da.Array]) -> dict[str, da.Array]:
    token = uuid.uuid4().hex
    grid, call = job.grid, f"lamina-{token}"
    job_key = f"lamina-job-{token}"
    tasks: dict[Any, Any] = {job_key: job}
    pieces = {
        name: _Pieces(array, f"lamina-piece-{i}{token}", tasks)
        for i, (name, array) in enumerate(lazy.items())
    }
    blocks = list(np.ndindex(grid.counts))
    for block in blocks:
        needed = model.input_regions(grid.regions(block), job.dims) if lazy else {}
        parts = [cutter.of(needed[name]) for name, cutter in pieces.items()]
        tasks[(call, *block)] = (functools.partial(_compute_block, block), job_key, *parts)
    calls = HighLevelGraph.from_collections(call, tasks, dependencies=list(lazy.values()))

    dtypes = {name: _arrays.dtype_named(dtype) for name, dtype, _ in model.outputs if name in grid.edges}
    results = {}
    for number, (name, edges) in enumerate(grid.edges.items()):
        layer, graph = call, calls
        if len(grid.edges) > 1:
            layer, pick = f"lamina-output-{number}{token}", operator.itemgetter(name)
            picks = {(layer, *grid.index_in(name, block)): (pick, (call, *block)) for block in blocks}
            graph = HighLevelGraph({**calls.layers, layer: picks}, {**calls.dependencies, layer: {call}})
        chunks = tuple(tuple(b - a for a, b in itertools.pairwise(ends)) for ends in edges)
        results[name] = da.Array(graph, layer, chunks, dtype=dtypes[name])
    return results


def run(
    model: Model, feeds: Mapping[str, Any], *, chunks: Any = None, outputs: Sequence[str] | None = None
) -> dict[str, da.Array]:
    """Returns the outputs as lazy Dask arrays. Each block reads just the region of each feed that it needs.

    Args:
        model: Each worker process loads it once, with the same options. If it came from a file, they must
            find that at the same path.
        feeds: A Dask, Zarr or NumPy array for each input, or anything else that slices as they do.
        chunks: Those of the largest output, or a dict of such choices by output name. A choice is a size
            for every axis that can be split, or a tuple or dict by axis of sizes, tuples of sizes, -1 (whole)
            and "auto". Other outputs are cut at matching places, and so share the work.
        outputs: The names of the outputs to return; by default, all.

    Raises:
        InputError: A feed does not suit the model, or `chunks` splits an axis that a node needs whole.
        UnsupportedError: An input is no tensor of known rank, or the shape of an output depends on data.
    """
    _check_model(model)
    arrays = _checked_feeds(model, feeds)
    shapes = _output_shapes(model, arrays, outputs)
    dims = {
        dim: int(size)
        for name, _, shape in model.inputs
        for dim, size in zip(shape or (), arrays[name].shape, strict=True)
        if isinstance(dim, str)
    }
    recipe = model._recipe()
    _models.offer(recipe, model)
    lazy = {name: array for name, array in arrays.items() if isinstance(array, da.Array)}
    stores = {name: array for name, array in arrays.items() if name not in lazy}
    dtypes = {name: array.dtype for name, array in lazy.items()}
    results: dict[str, da.Array] = {}
    for grid in _blocks.Cutter(model, dims, shapes).grids(chunks):
        results |= _lazy_outputs(model, _Job(recipe, dims, grid, stores, dtypes), lazy)
    return {name: results[name] for name in shapes}
