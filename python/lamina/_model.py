"""Loading, running and analysing models."""

import json
import numbers
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from lamina import _arguments, _core
from lamina._arguments import Dims, InputShapes, ModelSource, Region
from lamina._errors import InputError, ModelError

# The keywords of `load` that `_core.Options` holds in a form that `load` takes again.
_PLAIN_OPTIONS = (
    *("threads", "memory_budget", "deterministic", "cache_capacity", "cache_bytes"),
    *("input_shapes", "outputs", "signature", "function"),
)


class TensorInfo(NamedTuple):
    """An input or output of a model."""

    name: str
    dtype: str
    """NumPy's name for the type, such as "float32"."""
    shape: list[int | str] | None
    """Each dim is a size, or a Python expression over the input dims. None when the rank is unknown."""


def _slices(regions: dict[str, list[tuple[int, int]]]) -> dict[str, tuple[slice, ...]]:
    return {name: tuple(slice(*interval) for interval in box) for name, box in regions.items()}


class Recipe(NamedTuple):
    """What it takes to load a model in another process. Unpickling one loads nothing."""

    source: str | bytes
    """An absolute path, or a file's contents."""
    options: dict[str, Any]
    """The keywords of `load`."""
    hashes: dict[bytes, int]
    """Of the model's files, by their locations."""

    @property
    def key(self) -> str:
        """The same for recipes that give the same model."""
        return repr((self.hashes, self.options))

    def load(self) -> "Model":
        model = load(self.source, **self.options)
        if isinstance(self.source, str):
            # Another version, or other options, may not read all the same files of weights.
            found = model._recipe().hashes
            if any(found[file] != self.hashes[file] for file in found.keys() & self.hashes.keys()):
                raise ModelError(
                    f"{self.source}: the model or its weights have changed since it was first loaded"
                )
        return model


class Model:
    """A compiled model, made by `load`.

    It runs at any input size that its rules allow, and from several threads at once. It pickles as its
    options and its absolute path or bytes; ModelError is raised if the files have changed.
    """

    def __init__(self, compiled: _core.Model, source: str | _core.Source, options: dict[str, Any], /) -> None:
        self._compiled, self._source, self._options = compiled, source, options
        self._hashes: dict[bytes, int] | None = None
        ranks = {name: len(shape) for name, _, shape in compiled.outputs() if shape is not None}
        self._output_ranks = {_arguments.other_spelling(name): rank for name, rank in ranks.items()} | ranks

    @property
    def inputs(self) -> list[TensorInfo]:
        """What `run` takes. It may be spared those on which no output depends."""
        return [TensorInfo(*info) for info in self._compiled.needed_inputs()]

    @property
    def overridable_inputs(self) -> list[TensorInfo]:
        """The inputs for which the file has a value. Feeding a new set of them compiles the model again."""
        return [TensorInfo(*info) for info in self._compiled.overridable_inputs()]

    @property
    def outputs(self) -> list[TensorInfo]:
        """What `run` returns, in order."""
        return [TensorInfo(*info) for info in self._compiled.outputs()]

    def run(
        self,
        feeds: Mapping[str, Any],
        *,
        region: Mapping[str, Region] | None = None,
        out: Mapping[str, NDArray[Any]] | None = None,
        rank: int = 0,
        world_size: int = 1,
        dims: Mapping[str, int] | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Computes the outputs, by name and in the model's order. They are new arrays, or those of `out`.

        On the main thread, Ctrl-C stops a long call.

        Args:
            feeds: An array for each input, by name. NumPy, DLPack and buffer-protocol arrays of any strides
                are read in place, and must not change during the call. Lists and numbers get the input's
                dtype. A sequence is a list of arrays and an empty optional is None, here and in the result.
            region: Computes and returns only these parts of these outputs, such as
                `{"logits": np.s_[:, :, 0:64, 128:192]}`.
            out: Arrays to write outputs, or their regions, into: writable, of the result's dtype and shape,
                in any strides, and apart from the inputs. A memmap will do.
            rank: Computes only this rank's share of the outputs, or of `region`: see `output_regions`.
            world_size: How many ranks share the call.
            dims: The sizes of the whole inputs, as in `plan`. With them, a feed may hold only the region that
                `input_regions` gives for it.
            timeout: Stops the call after this many seconds.
            cancel: Stops the call once another thread sets this event.

        Raises:
            InputError: An input, or an array of `out`, has the wrong name, dtype, rank or size.
            BudgetError: The call does not fit the memory budget, however it is tiled.
            CancelledError: `timeout` or `cancel` stopped it. The arrays of `out` are then partly written.
        """
        if not isinstance(feeds, dict):
            if not isinstance(feeds, Mapping):
                names = ", ".join(f"'{info.name}'" for info in self.inputs)
                raise InputError(
                    f"feeds must be a dict of arrays by name ({names}), not {type(feeds).__name__}"
                )
            feeds = dict(feeds)
        if out is not None and not isinstance(out, Mapping):
            raise InputError(f"out must be a dict of arrays by output name, not {type(out).__name__}")
        if rank != 0 or world_size != 1:
            rank, world_size = _arguments.share(rank, world_size)
        if timeout is not None:
            if not isinstance(timeout, numbers.Real):
                raise InputError(f"timeout must be a number of seconds, not {type(timeout).__name__}")
            timeout = float(timeout)
        if cancel is not None and not hasattr(cancel, "is_set"):
            raise InputError(f"cancel must be a threading.Event, not {type(cancel).__name__}")
        regions = self._intervals(region) if region else {}
        sizes = None if dims is None else _arguments.sizes(dims)
        return self._compiled.run(
            feeds, regions, dict(out) if out else {}, rank, world_size, sizes, timeout, cancel
        )

    def plan(
        self,
        dims: Mapping[str, int] | None = None,
        *,
        region: Mapping[str, Region] | None = None,
        largest: str | None = None,
        target: str | os.PathLike[str] = "cpu",
        exact_size: str | Sequence[str] = (),
        html: str | os.PathLike[str] | None = None,
    ) -> dict[str, Any]:
        """Forecasts a call without running it. The result is the document that `lamina plan --json` prints.

        It has `working_bytes`, which the budget limits, `weight_bytes`, `input_bytes`, `output_bytes`,
        `flops`, the tiled `groups`, and the size and place of all stored `tensors`.

        Args:
            dims: The size of each input dim that is not fixed and does not follow from the others. If
                one is left out that `load` gave a range, the sizes are upper bounds over that range.
            region: As in `run`.
            largest: A dim to leave out of `dims`. The plan is then for its largest valid size that fits the
                memory budget, which the document's `largest` gives.
            target: The device whose sizes and formats to report: "cpu", "ascend", or the path of a profile.
            exact_size: Tensors that are neither rounded up to the target's alignment nor padded.
            html: A file to which the plan is also written, as a web page.

        Raises:
            InputError: A size is missing, or breaks the model's rules.
            BudgetError: As `run` would.
        """
        exact = [exact_size] if isinstance(exact_size, str) else list(exact_size)
        regions = self._intervals(region or {})
        page = None if html is None else os.fspath(html)
        text = self._compiled.plan(_arguments.sizes(dims), regions, largest, os.fspath(target), exact, page)
        document: dict[str, Any] = json.loads(text)
        return document

    def input_regions(
        self, regions: Mapping[str, Region], dims: Mapping[str, int] | None = None
    ) -> dict[str, tuple[slice, ...]]:
        """Finds the part of each input that the given parts of outputs depend on.

        Args:
            regions: As `region` in `run`.
            dims: As in `plan`.
        """
        return _slices(self._compiled.input_regions(self._intervals(regions), _arguments.sizes(dims)))

    def output_regions(
        self,
        dims: Mapping[str, int] | None = None,
        *,
        rank: int,
        world_size: int,
        region: Mapping[str, Region] | None = None,
    ) -> dict[str, tuple[slice, ...]]:
        """Finds a rank's share of each output. `input_regions` then gives what it needs of the inputs.

        The shares of all ranks are disjoint, and cover the outputs, or `region`. One may be empty, and only
        rank 0 has a scalar. `dims` is as in `plan`.
        """
        share = _arguments.share(rank, world_size)
        return _slices(
            self._compiled.output_regions(_arguments.sizes(dims), *share, self._intervals(region or {}))
        )

    def cache_info(self) -> dict[str, int]:
        """The `hits`, `misses`, `entries` and `bytes` of the cache of plans, which has one for each shape."""
        return self._compiled.cache_info()

    def trim(self) -> None:
        """Gives back the working memory and the plans that are kept between calls."""
        self._compiled.trim()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model._restore, tuple(self._recipe())

    @classmethod
    def _restore(cls, source: str | bytes, options: dict[str, Any], hashes: dict[bytes, int]) -> "Model":
        """Stored pickles name this method, so it keeps its name and the meaning of its arguments."""
        return Recipe(source, options, hashes).load()

    def _recipe(self) -> Recipe:
        if self._hashes is None:
            self._hashes = _core.file_hashes(self._compiled)
        source = self._source if isinstance(self._source, str) else _core.contents_of(self._source)
        return Recipe(source, self._options, self._hashes)

    def __repr__(self) -> str:
        def listed(tensors: list[TensorInfo]) -> str:
            return ", ".join(
                f"{name}: {dtype}{shape or ''}".replace("'", "") for name, dtype, shape in tensors
            )

        text = f"<lamina.Model ({listed(self.inputs)}) -> ({listed(self.outputs)})>"
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

    def _intervals(self, regions: Mapping[str, Region]) -> dict[str, list[tuple[int, int]]]:
        if not isinstance(regions, Mapping):
            raise InputError('a region must be a dict by output name, such as {"logits": np.s_[:, 0:64]}')
        return {
            name: _arguments.intervals(name, region, self._output_ranks.get(name))
            for name, region in regions.items()
        }


def load(
    path: ModelSource,
    *,
    threads: int | None = None,
    memory_budget: int | str | None = None,
    deterministic: bool = False,
    dims: Dims | None = None,
    input_shapes: InputShapes | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    function: str | None = None,
    cache_capacity: int = 10_000,
    cache_bytes: int | str = "16MiB",
) -> Model:
    """Reads and compiles a model, once for all input sizes.

    Args:
        path: An ONNX file or a TensorFlow GraphDef, their bytes, or a SavedModel's folder. Files must not be
            changed in place while the model is alive.
        threads: By default, as many as the CPUs that the process may use.
        memory_budget: The most working memory that a call may use, as bytes or a string such as "256MiB".
            Weights, inputs and outputs do not count. By default, what the process can have.
        deterministic: Gives the same bits whatever the thread count, budget and region, on one CPU type and
            build.
        dims: Fixes or bounds input dims, such as `{"batch": 1, "seq": (1, 512)}`. Both ends are included.
        input_shapes: Replaces declared shapes, such as `{"image": [1, 3, "height", "width"]}`. A TensorFlow
            graph is cut at any other tensor that is named here, which becomes an input.
        outputs: The tensors to compute, in place of the model's own outputs.
        signature: That of a SavedModel. By default "serving_default", or the only one.
        function: A function of a TensorFlow model, to be taken on its own. Its arguments are the inputs.
        cache_capacity: How many plans to keep; 0 plans every call anew.
        cache_bytes: The most memory that those plans may take.

    Raises:
        ModelError: The file is missing, broken or not a model.
        UnsupportedError: The model has operators or types that Lamina cannot run.
        InputError: An option does not suit the model.
    """
    options = _arguments.options(dims, input_shapes, outputs, signature, function)
    _arguments.set_resources(options, threads, memory_budget, deterministic, cache_capacity, cache_bytes)
    keywords = {
        "dims": {name: _arguments.dim_range(name, value) for name, value in (dims or {}).items()},
        **{name: getattr(options, name) for name in _PLAIN_OPTIONS},
    }
    source = _arguments.source(path)
    origin = source if isinstance(path, bytes | bytearray | memoryview) else _arguments.absolute(path)
    return Model(_core.Model.load(source, options), origin, keywords)


def infer_shapes(
    path: ModelSource,
    dims: Dims | None = None,
    input_shapes: InputShapes | None = None,
    outputs: Sequence[str] | None = None,
    *,
    signature: str | None = None,
    function: str | None = None,
    explain: str | None = None,
    require_known: Sequence[str] = (),
    output_path: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Works out the shape of every tensor as a formula of the input dims, without reading the weights.

    The first arguments are those of `load`. The result is the document that `lamina shapes --json` prints:
    `symbols` has the range of each dim, `rules` the conditions that inputs must meet, and `values` the
    `dtype` and `shape` of each tensor. Rules, and dims that are no number, are Python expressions.

    `explain` names a tensor: the document's `explanation` then traces each of its dims to where it comes
    from. `require_known` lists operators, such as ["Conv"]: if an output of one has an unknown dim or rank,
    ModelError is raised. `output_path` is where to write the model with all shapes in it; it may be `path`.
    For a SavedModel it is a folder.
    """
    options = _arguments.options(dims, input_shapes, outputs, signature, function)
    shapes = _core.Shapes.infer(_arguments.source(path), options)
    shapes.require_known(require_known.split(",") if isinstance(require_known, str) else list(require_known))
    document: dict[str, Any] = json.loads(shapes.json(explain))
    if output_path is not None:
        shapes.save(os.fsencode(output_path))
    return document
